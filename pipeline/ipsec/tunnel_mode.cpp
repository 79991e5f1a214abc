#include "pipeline/ipsec/tunnel_mode.h"

namespace warpseal::esp {
namespace {

constexpr uint8_t kKeepalive = 0xff;

// RFC 4301 section 5.1.2; RFC 6040 section 4.1.
uint8_t outer_tos(const Encapsulation& encap, Bytes payload) {
  const uint8_t inner = encap.is_layer2 ? 0 : IpPacket(payload).tos();
  return encap.dscp.value_or(inner >> 2) << 2 | (encap.copies_ecn ? inner & ecn::kMask : 0);
}

bool forbids_fragmenting(const OutboundSa& sa, const TunnelHeader& header, Bytes payload,
                         size_t outer_length) {
  const Encapsulation& encap = header.encapsulation;
  if (outer_length > sa.path_mtu(header) || sa.path.is_below_floor()) return false;
  if (encap.dont_fragment != DontFragment::kCopy) return encap.dont_fragment == DontFragment::kSet;
  if (encap.is_layer2) return false;
  // IPv6 cannot be told to send less than its least MTU (RFC 4213 section 3.2.2).
  const IpPacket inner(payload);
  return inner.is_ipv6() ? inner.size() > limits::kMinIpv6Mtu : inner.ipv4().dont_fragment();
}

// Returns what follows them.
Bytes write_outer_headers(const OutboundSa& sa, const TunnelHeader& header, Bytes outer,
                          IpHeader ip) {
  const Encapsulation& encap = header.encapsulation;
  ip.protocol = encap.in_udp ? protocol::kUdp : protocol::kEsp;
  ip.write(outer);
  const Bytes rest = outer.subspan(ip.size());
  if (!encap.in_udp) return rest;
  udp::write_header(rest, encap.local_port, static_cast<uint16_t>(sa.remote_port.value()));
  return rest.subspan(udp::kHeaderBytes);
}

}  // namespace

IpPacket write_front(const OutboundSa& sa, const TunnelHeader& header, Bytes payload,
                     uint64_t sequence, Iv iv) {
  const Framing framing = header.framing(*sa.spec.suite);
  const Bytes outer(payload.data() - framing.front_bytes(), framing.outer_length(payload.size()));
  const Bytes esp = write_outer_headers(
      sa, header, outer,
      {.source = header.local,
       .destination = header.remote,
       .tos = outer_tos(header.encapsulation, payload),
       .id = static_cast<uint16_t>(sequence + sa.sending.first_id),
       .dont_fragment = forbids_fragmenting(sa, header, payload, outer.size())});
  write_esp_header(esp.data(), payload.data(), sa.spec.spi, sequence, iv);
  return IpPacket(outer);
}

void finish_front(const IpPacket& outer) {
  if (outer.next_layer().protocol == protocol::kUdp) udp::add_checksum_if_needed(outer);
}

size_t max_length_for(const OutboundSa& sa, const TunnelHeader& header, const IpPacket& inner) {
  if (inner.may_be_fragmented() || header.encapsulation.dont_fragment == DontFragment::kClear) {
    return SIZE_MAX;
  }
  return std::max<size_t>(sa.inner_mtu(header), inner.is_ipv6() ? limits::kMinIpv6Mtu : 0);
}

size_t keepalive_length(const TunnelHeader& header) {
  return ip_header_bytes(header.remote.is_ipv6) + udp::kHeaderBytes + sizeof kKeepalive;
}

void write_keepalive(const OutboundSa& sa, const TunnelHeader& header, Bytes to) {
  write_outer_headers(sa, header, to, {header.local, header.remote})[0] = kKeepalive;
  finish_front(IpPacket(to));
}

// The checksum goes unchecked: the ICV is the better one.
UdpContent content_of(ConstBytes datagram) {
  const size_t length = udp::length(datagram);
  if (length < udp::kHeaderBytes || length > datagram.size()) return UdpContent::kMalformed;
  const ConstBytes payload = datagram.first(length).subspan(udp::kHeaderBytes);
  if (payload.size() == 1 && payload[0] == kKeepalive) return UdpContent::kKeepalive;
  if (payload.size() < kEspHeaderBytes) return UdpContent::kMalformed;
  return spi_of(payload) == Spi{0} ? UdpContent::kIke : UdpContent::kEsp;
}

}  // namespace warpseal::esp
