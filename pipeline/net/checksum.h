// The Internet checksum (RFC 1071).
#pragma once

#include <bit>

#include "common/bytes.h"

namespace warpseal {

// Adding a number to itself with its halves swapped leaves their sum, with its carry, on top.
constexpr uint16_t fold_checksum(uint64_t sum) {
  const auto wide = static_cast<uint32_t>((sum + std::rotl(sum, 32)) >> 32);
  return static_cast<uint16_t>(~(wide + std::rotl(wide, 16)) >> 16);
}

// Zero over data that holds its own correct checksum.
inline uint16_t checksum(ConstBytes data) {
  uint64_t sum = 0;
  size_t at = 0;
  for (; at + 4 <= data.size(); at += 4) sum += load_be32(&data[at]);
  for (; at < data.size(); ++at) sum += uint32_t{data[at]} << (at % 2 == 0 ? 8 : 0);
  return fold_checksum(sum);
}

// After one 16-bit word changed: RFC 1624 equation 3.
constexpr uint16_t updated_checksum(uint16_t checksum, uint16_t old_word, uint16_t new_word) {
  return fold_checksum(uint64_t{static_cast<uint16_t>(~checksum)} +
                       static_cast<uint16_t>(~old_word) + new_word);
}

}  // namespace warpseal
