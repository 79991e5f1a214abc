#pragma once

#include "cipher/gcm_key.h"
#include "pipeline/engine/engine.h"

namespace warpseal::gpu {

// One key slot in device memory. A wiped slot is all zeros.
struct DeviceKey {
  uint32_t loaded;
  uint32_t salt;  // little-endian, like AES's columns
  uint32_t spi;
  uint32_t esn;
  GcmKey gcm;
};

inline void build_device_key(const SaKey& sa, DeviceKey& key) {
  expand_gcm_key(sa.key.first(sa.suite->cipher_key_bytes), key.gcm);
  key.salt = load_native<uint32_t>(&sa.key[sa.suite->cipher_key_bytes]);
  key.spi = sa.spi;
  key.esn = sa.esn ? 1 : 0;
  key.loaded = 1;
}

}  // namespace warpseal::gpu
