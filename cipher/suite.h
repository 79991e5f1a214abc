// The ESP cipher suites, named by strongSwan's proposal keywords.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace warpseal {

// A cipher in a mode.
enum class Transform : uint8_t {
  kAesGcm,
  kSeedGcm,
  kChaChaPoly,
  kAesCbc,
  kSeedCbc,
  kAesCtr,
  kSeal,
  kPilsungCtr,
};

inline constexpr unsigned kTransforms = static_cast<unsigned>(Transform::kPilsungCtr) + 1;

enum class Hmac : uint8_t { kNone, kSha1, kSha256 };

struct Suite {
  std::string_view name;
  Transform transform;
  Hmac hmac;
  uint8_t cipher_key_bytes;
  uint8_t salt_bytes;
  uint8_t iv_bytes;
  uint8_t epoch_key_bytes = 0;  // where the cipher's key is derived afresh for each epoch

  // As users write it: the cipher key, then the salt.
  constexpr size_t key_bytes() const { return size_t{cipher_key_bytes} + salt_bytes; }
  constexpr size_t auth_key_bytes() const {
    return hmac == Hmac::kNone ? 0 : hmac == Hmac::kSha1 ? 20 : 32;
  }
  constexpr uint32_t icv_bytes() const { return hmac == Hmac::kSha1 ? 12 : 16; }
  // The payload and trailer end on a multiple of this power of two.
  constexpr uint32_t pad_to() const { return is_cbc() ? 16 : 4; }

  constexpr bool is_cbc() const {
    return transform == Transform::kAesCbc || transform == Transform::kSeedCbc;
  }
  constexpr bool has_counter_iv() const { return iv_bytes == 8; }
  constexpr bool has_epochs() const { return epoch_key_bytes != 0; }
  constexpr bool is_research() const {
    return transform == Transform::kSeal || transform == Transform::kPilsungCtr;
  }
};

std::span<const Suite> all_suites();
// Null if no suite has that lower-case name.
const Suite* find_suite(std::string_view name);

}  // namespace warpseal
