#include "pipeline/ipsec/esp_output.h"

namespace warpseal::esp {

Verdict renew_output_limit(OutboundSa& sa, size_t bytes) {
  const Volume next = sa.used().with_packet(bytes);
  auto limit = sa.check_lifetime(next);
  sa.byte_limit = 0;
  if (!limit) return Drop::kSaExpired;
  const SequenceCounter& sequence = sa.sequence;
  if (!sequence.can_take()) {
    return sequence.is_exhausted() ? Drop::kSequenceExhausted : Drop::kSequenceUnreserved;
  }
  limit->packets =
      std::min(limit->packets, sequence.taken() + (sequence.granted() - sequence.last()));
  sa.byte_limit = next.bytes_until(*limit);
  sa.bytes.set(next.bytes);
  return {};
}

size_t max_length_for(const OutboundSa& sa, const IpPacket& inner) {
  if (inner.may_be_fragmented() ||
      sa.header().encapsulation.dont_fragment == DontFragment::kClear) {
    return SIZE_MAX;
  }
  return std::max<size_t>(sa.inner_mtu(), inner.is_ipv6() ? limits::kMinIpv6Mtu : 0);
}

size_t keepalive_length(const OutboundSa& sa) {
  return ip_header_bytes(sa.outer.is_ipv6) + udp::kHeaderBytes + sizeof udp::kNatKeepalive;
}

void write_keepalive(const OutboundSa& sa, Bytes to) {
  *write_outer_headers(sa, to, {{}, protocol::kNoNextHeader}, 0) = udp::kNatKeepalive;
  udp::add_checksum_if_needed(IpPacket(to));
}

}  // namespace warpseal::esp
