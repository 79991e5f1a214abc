// The ESP cipher suites, named by strongSwan's proposal keywords.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace warpseal {

struct Suite {
  std::string_view name;
  uint8_t cipher_key_bytes;
  uint8_t salt_bytes;
  uint8_t iv_bytes;
  uint8_t icv_bytes;
  uint8_t pad_to;  // the payload and trailer end on a multiple of this power of two

  // As users write it: the cipher key, then the salt.
  constexpr size_t key_bytes() const { return size_t{cipher_key_bytes} + salt_bytes; }
};

std::span<const Suite> all_suites();
// Null if no suite has that lower-case name.
const Suite* find_suite(std::string_view name);

}  // namespace warpseal
