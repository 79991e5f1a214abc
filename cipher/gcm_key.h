#pragma once

#include <span>

#include "cipher/aes.h"

namespace warpseal {

// An AES-GCM key, expanded so that 32 threads can each hash every 32nd block.
struct GcmKey {
  static constexpr unsigned kPowers = 32;

  aes::Key cipher;
  std::array<Block, kPowers> hash_powers;  // H^32 first, H^1 last
};

// In constant time. `key` has 16, 24 or 32 bytes.
void expand_gcm_key(std::span<const uint8_t> key, GcmKey& expanded);

}  // namespace warpseal
