// The headers around a tunnel's payload (RFC 4303 sections 2 and 3.1.2; RFC 3948).
#pragma once

#include "common/inlining.h"
#include "pipeline/ipsec/iv.h"
#include "pipeline/ipsec/sa.h"

namespace warpseal::esp {

WARPSEAL_HOT void write_esp_header(uint8_t* header, uint8_t* payload, Spi spi, uint64_t sequence,
                                   Iv iv) {
  store_be32(header, static_cast<uint32_t>(spi));
  store_be32(header + 4, static_cast<uint32_t>(sequence));
  // For an IV of 8 bytes the second store replaces the first.
  store_be64(header + kEspHeaderBytes, iv.high);
  store_be64(payload - 8, iv.low);
}

// As write_front(), for a packet within the SA's quick_mtu.
WARPSEAL_HOT Bytes write_quick_front(const OutboundSa::Sending& sa, const Ipv4Packet& inner,
                                     uint64_t sequence, Iv iv) {
  const Bytes outer(inner.bytes().data() - sa.framing.front_bytes(),
                    sa.framing.outer_length(inner.size()));
  sa.outer.write(outer.data(), inner.bytes().data(), outer.size(), sequence + sa.first_id);
  write_esp_header(&outer[Ipv4Header::kBytes], inner.bytes().data(), sa.spi, sequence, iv);
  return outer;
}

// Writes the outer and ESP headers into the bytes before the payload, which is an IP packet or
// EtherIP. Returns the outer packet, whose trailer and ICV the engine will write.
IpPacket write_front(const OutboundSa& sa, const TunnelHeader& header, Bytes payload,
                     uint64_t sequence, Iv iv);
inline uint8_t next_header_for(const TunnelHeader& header, Bytes payload) {
  if (header.encapsulation.is_layer2) return protocol::kEtherIp;
  return IpPacket(payload).is_ipv6() ? protocol::kIpv6 : protocol::kIpv4;
}
// Once the engine has.
void finish_front(const IpPacket& outer);

// The longest that the packet may be before its sender has to be told; the gateway makes up the
// rest by fragmenting the outer packet.
size_t max_length_for(const OutboundSa& sa, const TunnelHeader& header, const IpPacket& inner);

size_t keepalive_length(const TunnelHeader& header);
void write_keepalive(const OutboundSa& sa, const TunnelHeader& header, Bytes to);

// What a whole UDP datagram on the port for ESP holds (RFC 3948 section 2).
enum class UdpContent : uint8_t { kEsp, kKeepalive, kIke, kMalformed };
UdpContent content_of(ConstBytes datagram);

// The ESP in an outer packet that is known to hold some, bare or in UDP.
inline Bytes esp_in(const NextLayer& next) {
  if (next.protocol == protocol::kEsp) return next.bytes;
  return next.bytes.first(udp::length(next.bytes)).subspan(udp::kHeaderBytes);
}

// `esp` has at least kEspHeaderBytes.
inline Spi spi_of(ConstBytes esp) {
  return Spi{load_be32(esp.data())};
}
inline uint32_t sequence_of(ConstBytes esp) {
  return load_be32(&esp[4]);
}
// Of an IV of 8 bytes, only `low` means anything.
inline Iv iv_before(ConstBytes ciphertext) {
  return {load_be64(ciphertext.data() - 16), load_be64(ciphertext.data() - 8)};
}

// Carries a congestion mark from the outer header to the inner one (RFC 6040 figure 4). False if
// the packet must be dropped, because its sender would not understand the mark.
template <class Packet>
WARPSEAL_HOT bool merge_ecn(uint8_t outer_tos, const Packet& inner) {
  const uint8_t outer = outer_tos & ecn::kMask;
  if (outer == ecn::kNotCapable) return true;
  const uint8_t current = inner.tos() & ecn::kMask;
  if (outer == ecn::kCongested && current == ecn::kNotCapable) return false;
  if (outer == ecn::kCongested || (outer == ecn::kCapable1 && current == ecn::kCapable0)) {
    inner.set_tos((inner.tos() & ~ecn::kMask) | outer);
  }
  return true;
}

}  // namespace warpseal::esp
