#include "cipher/gcm_key.h"

#include "cipher/ghash.h"

namespace warpseal {

void expand_gcm_key(std::span<const uint8_t> key, GcmKey& expanded) {
  aes::expand_key(key, expanded.cipher);
  auto& powers = expanded.hash_powers;
  powers.back() = swap_bytes(aes::encrypt(expanded.cipher, aes::ComputedLookup{}, Block{}));
  for (size_t i = powers.size() - 1; i > 0; --i) {
    powers[i - 1] = ghash::multiply(powers[i], powers.back());
  }
}

}  // namespace warpseal
