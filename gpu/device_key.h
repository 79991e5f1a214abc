#pragma once

#include "cipher/ciphers.h"
#include "cipher/ghash.h"
#include "cipher/hmac_key.h"
#include "pipeline/engine/engine.h"

namespace warpseal::gpu {

template <class Row>
using CipherKey = typename Row::Cipher::Key;

// One key slot in device memory. A wiped slot is all zeros.
struct DeviceKey {
  bool can_verify;
  bool can_crypt;
  bool esn;
  Transform transform;
  Hmac hmac;
  uint8_t front_bytes;  // the ESP header and IV
  uint8_t icv_bytes;
  uint8_t pad_to;
  uint32_t salt;  // little-endian, like a Block's words
  uint32_t spi;
  HmacKey hmac_key;
  ghash::Powers hash_powers;
  KeyStorage<CipherKey> cipher_key;

  template <class Cipher>
  WARPSEAL_PORTABLE const typename Cipher::Key& of() const {
    return cipher_key.as<typename Cipher::Key>();
  }
};

// `key` is all zeros before, and stays so if the suite is not supported.
void build_device_key(const SaKey& sa, DeviceKey& key);

}  // namespace warpseal::gpu
