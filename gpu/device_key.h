#pragma once

#include "cipher/chacha20.h"
#include "cipher/ghash.h"
#include "cipher/hmac_key.h"
#include "cipher/pilsung.h"
#include "cipher/seal.h"
#include "cipher/seed.h"
#include "pipeline/engine/engine.h"

namespace warpseal::gpu {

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
  union {
    std::array<aes::Key, 2> aes;  // the second is inverted
    seed::Key seed;
    chacha20::Key chacha20;
    seal::Key seal;
    pilsung::Key pilsung;
  };
};

// `key` is all zeros before.
void build_device_key(const SaKey& sa, DeviceKey& key);

}  // namespace warpseal::gpu
