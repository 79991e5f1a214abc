#pragma once

#include "cipher/portable.h"
#include "cipher/transform.h"

namespace warpseal {

// The hash's state after each of the two padded keys (RFC 2104 section 4).
struct alignas(16) HmacKey {
  std::array<uint32_t, 8> inner;
  std::array<uint32_t, 8> outer;
};

// `key` has the suite's auth_key_bytes().
void expand_hmac_key(Hmac hmac, std::span<const uint8_t> key, HmacKey& expanded);

}  // namespace warpseal
