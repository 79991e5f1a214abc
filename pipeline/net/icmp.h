// ICMP (RFC 792) and ICMPv6 (RFC 4443): ping and errors.
#pragma once

#include "pipeline/net/ip.h"

namespace warpseal::icmp {

inline constexpr size_t kHeaderBytes = 8;

struct Error {
  uint16_t ipv4;  // the type, then the code
  uint16_t ipv6;
  uint32_t detail = 0;
};
inline constexpr Error kTimeExceeded{0x0b00, 0x0300};
inline constexpr Error kNoRoute{0x0301, 0x0100};
inline constexpr Error kProhibited{0x030d, 0x0101};
constexpr Error too_big(uint16_t mtu) {  // RFC 1191, RFC 8201
  return {0x0304, 0x0200, mtu};
}
constexpr Error parameter_problem(const IpPacket::Objection& objection) {  // IPv6 only
  return {0, objection.is_option ? uint16_t{0x0402} : uint16_t{0x0400},
          static_cast<uint32_t>(objection.at)};
}

// The packet's ICMP message, if it has a whole one with the right checksum; else empty.
Bytes message_in(const IpPacket& packet);
void set_checksum(const IpPacket& packet);

bool is_echo_request(const IpPacket& packet);
// Turns the request into its reply, without options or extension headers.
IpPacket turn_into_echo_reply(const IpPacket& request);

// What a host answers that has no use for the packet: port or protocol unreachable (RFC 1122
// section 3.2.2.1; RFC 4443 sections 3.1 and 3.4). Nothing if the packet is damaged or a fragment,
// or if the gateway speaks its protocol.
std::optional<Error> unreachable_for(const IpPacket& packet);

// RFC 1812 section 4.3.2.7; RFC 4443 section 2.4.
bool may_send_error_about(const IpPacket& packet);
size_t error_length(const IpPacket& offender);
// `to` has error_length() bytes.
void write_error(Bytes to, Error error, const Address& source, const IpPacket& offender);

// If the packet is an error: the start of the offender, which came from where the error goes.
std::optional<IpPacket> offender_in(const IpPacket& packet);

struct TooBig {
  IpPacket offender;
  uint32_t mtu;
};
std::optional<TooBig> read_too_big(const IpPacket& packet);

}  // namespace warpseal::icmp
