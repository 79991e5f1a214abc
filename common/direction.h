#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace warpseal {

// As RFC 4301 section 3.1 has it: outbound is from the protected side to the unprotected one.
enum class Direction : uint8_t { kOutbound, kInbound };
inline constexpr std::array kDirections{Direction::kOutbound, Direction::kInbound};

constexpr Direction reverse(Direction direction) {
  return direction == Direction::kOutbound ? Direction::kInbound : Direction::kOutbound;
}
constexpr std::string_view name_of(Direction direction) {
  return direction == Direction::kOutbound ? "outbound" : "inbound";
}
// In metrics and in the status.
constexpr std::string_view label_of(Direction direction) {
  return direction == Direction::kOutbound ? "encrypt" : "decrypt";
}

template <class T>
struct ByDirection {
  T outbound;
  T inbound;

  T& operator[](Direction which) { return which == Direction::kOutbound ? outbound : inbound; }
  const T& operator[](Direction which) const {
    return which == Direction::kOutbound ? outbound : inbound;
  }
};

}  // namespace warpseal
