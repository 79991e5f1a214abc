// IP protocol numbers, which are also IPv6's and ESP's next headers.
#pragma once

#include <cstdint>

namespace warpseal::protocol {

inline constexpr uint8_t kHopByHop = 0;
inline constexpr uint8_t kIcmp = 1;
inline constexpr uint8_t kIgmp = 2;
inline constexpr uint8_t kIpv4 = 4;
inline constexpr uint8_t kTcp = 6;
inline constexpr uint8_t kUdp = 17;
inline constexpr uint8_t kDccp = 33;
inline constexpr uint8_t kIpv6 = 41;
inline constexpr uint8_t kRouting = 43;
inline constexpr uint8_t kFragment = 44;
inline constexpr uint8_t kGre = 47;
inline constexpr uint8_t kEsp = 50;
inline constexpr uint8_t kAh = 51;
inline constexpr uint8_t kIcmpv6 = 58;
inline constexpr uint8_t kNoNextHeader = 59;
inline constexpr uint8_t kDestinationOptions = 60;
inline constexpr uint8_t kOspf = 89;
inline constexpr uint8_t kEtherIp = 97;
inline constexpr uint8_t kVrrp = 112;
inline constexpr uint8_t kSctp = 132;
inline constexpr uint8_t kUdpLite = 136;

inline constexpr uint16_t kNatPort = 4500;  // of UDP, for IKE and ESP (RFC 3948)

constexpr bool has_ports(uint8_t number) {
  return number == kTcp || number == kUdp || number == kDccp || number == kSctp ||
         number == kUdpLite;
}
constexpr bool is_icmp(uint8_t number) {
  return number == kIcmp || number == kIcmpv6;
}
// Those that stand between the IPv6 header and the next-layer protocol (RFC 4301 section 4.4.1.1).
constexpr bool is_extension(uint8_t number) {
  return number == kHopByHop || number == kRouting || number == kFragment ||
         number == kDestinationOptions;
}

}  // namespace warpseal::protocol
