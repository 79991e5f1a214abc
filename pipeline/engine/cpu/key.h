#pragma once

#include "cipher/hmac_key.h"
#include "pipeline/engine/cpu/library.h"

namespace warpseal::cpu {

// One key slot. A wiped slot is all zeros.
struct alignas(64) Key {
  const Suite* suite;
  bool can_crypt;
  bool esn;
  uint32_t salt;
  uint32_t spi;
  aes_gcm_enc_dec_t gcm_encrypt;
  aes_gcm_enc_dec_t gcm_decrypt;
  HmacKey hmac;
  seed::Key seed;
  union alignas(64) {
    gcm_key_data gcm;                                            // for SEED, only its hash key
    std::array<std::array<Block, aes::kMostRounds + 1>, 2> aes;  // to encrypt, to decrypt
    std::array<uint8_t, 32> chacha20;
    seal::Key seal;
    pilsung::Key pilsung;
  };
};

// `key` is all zeros before. Any thread may call it with the same library.
void build_key(const SaKey& sa, const Library& library, const bulk::Routines& routines, Key& key);

}  // namespace warpseal::cpu
