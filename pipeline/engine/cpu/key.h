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
  aes_gcm_enc_dec_t gcm_encrypt;  // null but for AES-GCM
  aes_gcm_enc_dec_t gcm_decrypt;
  HmacKey hmac;
  seed::Key seed;
  union alignas(64) {
    gcm_key_data gcm;                                           // for SEED, only its hash key
    std::array<std::array<Block, aes::kMaxRounds + 1>, 2> aes;  // to encrypt, to decrypt
    std::array<uint8_t, 32> chacha20;
    seal::Key seal;
    pilsung::Key pilsung;
  };

  uint32_t aad_bytes() const { return esn ? 12 : 8; }
};

// RFC 4106 sections 4 and 5. The other suites that count use the same.
struct GcmInputs {
  alignas(Block) std::array<uint8_t, sizeof(Block)> nonce;  // the first counter block
  std::array<uint8_t, sizeof(Block)> aad;

  void fill(const Key& key, const Job& job) {
    store_native(nonce.data(), key.salt);
    store_be64(&nonce[4], job.iv);
    store_be32(&nonce[12], 1);
    store_be32(aad.data(), key.spi);
    store_be64(&aad[4], key.esn ? job.sequence : job.sequence << 32);
    store_be32(&aad[12], 0);
  }
  Block counter() const { return load_native<Block>(nonce.data()); }
};

// `key` is all zeros before. Any thread may call it with the same library.
void build_key(const SaKey& sa, const Library& library, const bulk::Routines& routines, Key& key);

}  // namespace warpseal::cpu
