#include "pipeline/net/icmp.h"

#include <algorithm>

#include "pipeline/net/udp.h"

namespace warpseal::icmp {
namespace {

constexpr size_t kMaxIpv4ErrorBytes = 576;  // RFC 1812 section 4.3.2.3

uint8_t protocol_for(const IpPacket& packet) {
  return packet.is_ipv6() ? protocol::kIcmpv6 : protocol::kIcmp;
}

bool is_error_type(const IpPacket& packet, uint8_t type) {
  return packet.is_ipv6() ? type < 128 : (type >= 3 && type <= 5) || type == 11 || type == 12;
}

uint16_t checksum_in(const IpPacket& packet, ConstBytes message) {
  return packet.is_ipv6() ? packet.checksum_of(protocol::kIcmpv6, message) : checksum(message);
}

// For routers that leave the MTU out (RFC 1191 section 7.1).
uint32_t plateau_below(size_t length) {
  for (const uint32_t plateau : {8166, 4352, 2002, 1492, 1006}) {
    if (plateau < length) return plateau;
  }
  return 508;
}

}  // namespace

Bytes message_in(const IpPacket& packet) {
  const NextLayer next = packet.next_layer();
  const bool sound = next.starts(protocol_for(packet), kHeaderBytes) && !next.is_fragment &&
                     checksum_in(packet, next.bytes) == 0;
  return sound ? next.bytes : Bytes();
}

void set_checksum(const IpPacket& packet) {
  const Bytes message = packet.next_layer().bytes;
  store_be16(&message[2], 0);
  store_be16(&message[2], checksum_in(packet, message));
}

bool is_echo_request(const IpPacket& packet) {
  const Bytes message = message_in(packet);
  return !message.empty() && message[0] == (packet.is_ipv6() ? 128 : 8) &&
         packet.source().is_unicast();
}

IpPacket turn_into_echo_reply(const IpPacket& request) {
  const Bytes message = request.next_layer().bytes;
  const IpHeader header{.source = request.destination(),
                        .destination = request.source(),
                        .protocol = protocol_for(request),
                        .tos = static_cast<uint8_t>(request.tos() & 0xfc),
                        .id = request.ipv4().id()};
  message[0] = request.is_ipv6() ? 129 : 0;
  std::memmove(&request.bytes()[header.size()], message.data(), message.size());
  const IpPacket reply = header.write(request.bytes().first(header.size() + message.size()));
  set_checksum(reply);
  return reply;
}

std::optional<Error> unreachable_for(const IpPacket& packet) {
  using namespace protocol;
  constexpr Error kPortUnreachable{0x0303, 0x0104};
  constexpr uint32_t kNextHeaderAt = 6;
  constexpr Error kProtocolUnreachable{0x0302, 0x0401, kNextHeaderAt};
  constexpr std::array kKnown{kIcmp, kIcmpv6, kIgmp, kEsp, kVrrp, kNoNextHeader};
  const NextLayer next = packet.next_layer();
  if (next.is_fragment || std::ranges::count(kKnown, next.protocol) != 0) return std::nullopt;
  if (next.protocol == kUdp || next.protocol == kTcp) {
    if (next.bytes.size() < udp::kHeaderBytes) return std::nullopt;
    const bool has_no_checksum =
        next.protocol == kUdp && !packet.is_ipv6() && load_be16(&next.bytes[6]) == 0;
    const bool is_sound = has_no_checksum || packet.checksum_of(next.protocol, next.bytes) == 0;
    return is_sound ? std::optional(kPortUnreachable) : std::nullopt;
  }
  if (!packet.is_ipv6()) return Error{kProtocolUnreachable.ipv4, 0};
  // The error points at the field that names the protocol.
  const bool has_extensions = is_extension(packet.bytes()[kNextHeaderAt]);
  return has_extensions ? std::nullopt : std::optional(kProtocolUnreachable);
}

bool may_send_error_about(const IpPacket& packet) {
  if (!packet.source().is_unicast() || !packet.destination().is_unicast()) return false;
  const NextLayer next = packet.next_layer();
  if (next.is_later_fragment) return packet.is_ipv6();  // its sender has no other way to learn
  return next.protocol != protocol_for(packet) ||
         (!next.bytes.empty() && !is_error_type(packet, next.bytes[0]));
}

size_t error_length(const IpPacket& offender) {
  return std::min<size_t>(offender.is_ipv6() ? limits::kMinIpv6Mtu : kMaxIpv4ErrorBytes,
                          ip_header_bytes(offender.is_ipv6()) + kHeaderBytes + offender.size());
}

void write_error(Bytes to, Error error, const Address& source, const IpPacket& offender) {
  constexpr uint8_t kInternetworkControl = 0xc0;  // RFC 1812 section 4.3.2.5
  const IpHeader header{.source = source,
                        .destination = offender.source(),
                        .protocol = protocol_for(offender),
                        .tos = kInternetworkControl,
                        .id = offender.ipv4().id()};
  const Bytes message = to.subspan(header.size());
  store_be16(message.data(), source.is_ipv6 ? error.ipv6 : error.ipv4);
  store_be32(&message[4], error.detail);
  std::copy_n(offender.bytes().begin(), message.size() - kHeaderBytes, &message[kHeaderBytes]);
  set_checksum(header.write(to));
}

std::optional<IpPacket> offender_in(const IpPacket& packet) {
  const NextLayer next = packet.next_layer();
  if (!next.starts(protocol_for(packet), kHeaderBytes) || !is_error_type(packet, next.bytes[0])) {
    return std::nullopt;
  }
  // Source quench and redirects give orders, and have no business on another network.
  if (!packet.is_ipv6() && (next.bytes[0] == 4 || next.bytes[0] == 5)) return std::nullopt;
  const auto offender = IpPacket::parse_start(next.bytes.subspan(kHeaderBytes), packet.is_ipv6());
  return offender && offender->source() == packet.destination() ? offender : std::nullopt;
}

std::optional<TooBig> read_too_big(const IpPacket& packet) {
  const auto offender = offender_in(packet);
  const Bytes message = offender ? message_in(packet) : Bytes();
  if (!offender || message.empty()) return std::nullopt;
  constexpr Error kKind = too_big(0);
  if (packet.is_ipv6()) {
    if (message[0] != kKind.ipv6 >> 8) return std::nullopt;
    return TooBig{*offender, load_be32(&message[4])};
  }
  if (load_be16(message.data()) != kKind.ipv4) return std::nullopt;
  const uint32_t mtu = load_be16(&message[6]);
  return TooBig{*offender, mtu != 0 ? mtu : plateau_below(load_be16(&offender->bytes()[2]))};
}

}  // namespace warpseal::icmp
