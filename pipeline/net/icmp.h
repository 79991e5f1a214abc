// The ICMP messages (RFC 792) that the gateway sends.
#pragma once

#include "pipeline/net/ipv4.h"

namespace warpseal::icmp {

inline constexpr size_t kHeaderBytes = 8;
inline constexpr uint8_t kEchoReply = 0;
inline constexpr uint8_t kEchoRequest = 8;

struct Error {
  uint8_t type;
  uint8_t code;
  uint16_t mtu;
};
inline constexpr Error kTimeExceeded{11, 0, 0};
constexpr Error fragmentation_needed(uint16_t mtu) {
  return {3, 4, mtu};
}  // RFC 1191

bool is_echo_request(const Ipv4Packet& packet);
// Turns the request into its reply, without IP options, and returns the reply's length.
size_t turn_into_echo_reply(const Ipv4Packet& request);

// RFC 1812 section 4.3.2.7.
bool may_send_error_about(const Ipv4Packet& packet);
size_t error_length(const Ipv4Packet& offender);
// `to` has error_length() bytes.
void write_error(Bytes to, Error error, Ipv4 source, const Ipv4Packet& offender);

}  // namespace warpseal::icmp
