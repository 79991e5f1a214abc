// UDP headers (RFC 768). Callers have checked that the datagram holds one.
#pragma once

#include "pipeline/net/ip.h"

namespace warpseal::udp {

inline constexpr size_t kHeaderBytes = 8;
inline constexpr uint8_t kNatKeepalive = 0xff;  // RFC 3948 section 2.3

inline uint16_t source_port(ConstBytes datagram) {
  return load_be16(datagram.data());
}
inline uint16_t destination_port(ConstBytes datagram) {
  return load_be16(&datagram[2]);
}
inline uint16_t length(ConstBytes datagram) {
  return load_be16(&datagram[4]);
}

// Without a checksum.
inline void write_header(Bytes datagram, uint16_t from, uint16_t to) {
  store_be32(datagram.data(), uint32_t{from} << 16 | to);
  store_be32(&datagram[4], static_cast<uint32_t>(datagram.size()) << 16);
}

// IPv4 may go without one, and RFC 3948 section 2.1 would have it so; IPv6 may not.
inline void add_checksum_if_needed(const IpPacket& ip) {
  if (!ip.is_ipv6()) return;
  const Bytes datagram = ip.next_layer().bytes;
  const uint16_t sum = ip.checksum_of(protocol::kUdp, datagram);
  store_be16(&datagram[6], sum == 0 ? 0xffff : sum);
}

}  // namespace warpseal::udp
