#include "cipher/hmac_key.h"

#include "cipher/secret.h"
#include "cipher/sha.h"

namespace warpseal {
namespace {

template <class Hash>
void absorb(std::span<const uint8_t> key, uint32_t pad, std::array<uint32_t, 8>& into) {
  Wiped<ShaBlock<>> block;
  read_words(key, block.value);
  for (uint32_t& word : block.value) word ^= pad;
  Wiped<decltype(Hash::initial())> state;
  state.value = Hash::initial();
  Hash::compress(state.value, block.value);
  std::copy(state.value.begin(), state.value.end(), into.begin());
}

}  // namespace

void expand_hmac_key(Hmac hmac, std::span<const uint8_t> key, HmacKey& expanded) {
  visit_hmac(hmac, [&]<class Row>(Row) {
    using Hash = typename Row::Hash;
    static_assert(
        sizeof(Hash::initial()) <= sizeof expanded.inner && Row::kKeyBytes <= sizeof(ShaBlock<>),
        "HmacKey has no room for this hash");
    absorb<Hash>(key, 0x36363636, expanded.inner);
    absorb<Hash>(key, 0x5c5c5c5c, expanded.outer);
  });
}

}  // namespace warpseal
