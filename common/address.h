// IPv4 and Ethernet addresses as values.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace warpseal {

struct Ipv4 {
  uint32_t bits = 0;  // host order

  // False for 0/8, loopback, multicast, the reserved range and the limited broadcast.
  constexpr bool is_unicast() const {
    const uint32_t first = bits >> 24;
    return first != 0 && first != 127 && first < 224;
  }
  auto operator<=>(const Ipv4&) const = default;
};

// A subnet, or an address with the length of its subnet.
struct Prefix {
  Ipv4 address;
  uint8_t length = 32;

  constexpr uint32_t mask() const { return static_cast<uint32_t>(~uint64_t{0} << (32 - length)); }
  constexpr Prefix network() const { return {{address.bits & mask()}, length}; }
  constexpr bool contains(Ipv4 other) const {
    return uint64_t{other.bits ^ address.bits} >> (32 - length) == 0;
  }
  auto operator<=>(const Prefix&) const = default;
};

using Mac = std::array<uint8_t, 6>;
inline constexpr Mac kBroadcastMac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
constexpr bool is_unicast(const Mac& mac) {
  return (mac[0] & 1) == 0 && mac != Mac{};
}

struct Route {
  Prefix to;
  std::optional<Ipv4> via;  // none: the destination is on the link
};

struct StaticNeighbour {
  Ipv4 address;
  Mac mac{};
};

std::optional<Ipv4> parse_ipv4(std::string_view text);
// A bare address is a /32.
std::optional<Prefix> parse_prefix(std::string_view text);
std::optional<Mac> parse_mac(std::string_view text);

std::string to_string(Ipv4 address);
std::string to_string(Prefix prefix);
std::string to_string(const Mac& mac);

}  // namespace warpseal
