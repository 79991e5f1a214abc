#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/bytes.h"
#include "common/text.h"

namespace warpseal {

// Pairs of hex digits in either case, and nothing else.
template <class Vector = std::vector<uint8_t>>
std::optional<Vector> from_hex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  Vector bytes(digits.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = parse_unsigned(digits.substr(2 * i, 2), 16);
    if (!byte) return std::nullopt;
    bytes[i] = static_cast<uint8_t>(*byte);
  }
  return bytes;
}

inline std::string to_hex(ConstBytes bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits;
  for (const uint8_t byte : bytes) digits += {kDigits[byte >> 4], kDigits[byte & 15]};
  return digits;
}

}  // namespace warpseal
