#include "pipeline/lane/outbound.h"

#include <utility>

#include "pipeline/esp/tunnel_mode.h"

namespace warpseal {

void Outbound::end_burst() {
  const Burst packets = Burst(unmatched_).first(std::exchange(unmatched_count_, 0));
  if (packets.empty()) return;
  const TunnelIndex& index = context_.fabric.tunnels;
  std::array<const uint8_t*, limits::kBurst> headers;
  std::array<uint32_t, limits::kBurst> tunnels;
  for (size_t i = 0; i < packets.size(); ++i) headers[i] = ip_of(packets[i]).bytes().data();
  index.match_outbound(std::span(headers).first(packets.size()), tunnels);
  for (size_t i = 0; i < packets.size(); ++i) {
    if (tunnels[i] == TunnelIndex::kNone) {
      context_.ledger.drop(packets[i], Side::kPlain, Drop::kNoTunnel);
    } else {
      encapsulate(packets[i], tunnels[i]);
    }
  }
  if (const uint32_t last = tunnels[packets.size() - 1];
      last != TunnelIndex::kNone && index.can_match_alone(last)) {
    shortcut_ = &index[last].spec;
    shortcut_tunnel_ = last;
  }
}

void Outbound::encapsulate(rte_mbuf* packet, uint32_t tunnel_index) {
  constexpr auto kPath = Responder::Path::kPlainLink;
  Tunnel& tunnel = context_.fabric.tunnels[tunnel_index];
  const TunnelSpec& spec = tunnel.spec;
  if (spec.outbound.lane != context_.lane) {
    return context_.handover.plain.pass(packet, spec.outbound.lane);
  }

  const Ipv4Packet inner = ip_of(packet);
  if (inner.ttl() <= 1) {
    return responder_.refuse(packet, kPath, Drop::kTtlExpired, icmp::kTimeExceeded);
  }
  if (inner.size() > spec.inner_mtu)
    return responder_.refuse_too_big(packet, kPath, spec.inner_mtu);
  if (!tunnel.sequence.can_take()) {
    const bool exhausted = tunnel.sequence.is_exhausted();
    return context_.ledger.drop(packet, Side::kPlain,
                                exhausted ? Drop::kSequenceExhausted : Drop::kSequenceUnreserved);
  }

  const uint64_t sequence = tunnel.sequence.take();
  const uint64_t iv = tunnel.sequence.iv_of(sequence);
  inner.decrement_ttl();
  esp::write_front(spec, inner, sequence, iv);
  uint8_t* payload = inner.bytes().data();
  set_ip(packet,
         {payload - esp::front_bytes(*spec.suite), esp::outer_length(*spec.suite, inner.size())});
  context_.scheduler.add({payload, sequence, iv, spec.outbound.key,
                          static_cast<uint16_t>(inner.size()), Operation::kSeal, protocol::kIpv4},
                         {packet, tunnel_index, 0}, context_.now);
}

}  // namespace warpseal
