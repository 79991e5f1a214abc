#include "pipeline/lane/outbound.h"

#include <utility>

#include "pipeline/esp/tunnel_mode.h"

namespace warpseal {

void Outbound::end_burst() {
  const Burst packets = Burst(unmatched_).first(std::exchange(unmatched_count_, 0));
  if (packets.empty()) return;
  const TunnelIndex& index = context_.fabric.tunnels;
  std::array<const uint8_t*, limits::kMostIntake> headers;
  std::array<uint32_t, limits::kMostIntake> tunnels;
  for (size_t i = 0; i < packets.size(); ++i) headers[i] = ip_of(packets[i]).bytes().data();
  index.match_outbound(std::span(headers).first(packets.size()), tunnels);
  for (size_t i = 0; i < packets.size(); ++i) {
    if (tunnels[i] == TunnelIndex::kNone) {
      context_.ledger.drop(packets[i], Side::kPlain, Drop::kNoTunnel);
    } else {
      take(packets[i], tunnels[i]);
    }
  }
  if (const uint32_t last = tunnels[packets.size() - 1];
      last != TunnelIndex::kNone && index.can_match_alone(last)) {
    shortcut_ = &index[last].spec;
    shortcut_tunnel_ = last;
  }
}

void Outbound::take(rte_mbuf* packet, uint32_t tunnel_index) {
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
  if (const OutboundEpochs* epochs = tunnel.outbound_epochs;
      epochs != nullptr && (waiting_.holds(tunnel_index) || !epochs->is_ready())) {
    waiting_.hold(tunnel_index, packet);
    return;
  }
  encapsulate(packet, tunnel, tunnel_index);
}

bool Outbound::resume() {
  return waiting_.drain([this](uint32_t tunnel_index, uint16_t seat) {
    Tunnel& tunnel = context_.fabric.tunnels[tunnel_index];
    if (context_.scheduler.room() == 0 || !tunnel.outbound_epochs->is_ready()) return false;
    tunnel.encrypted.stalls.add();
    encapsulate(waiting_[seat].packet, tunnel, tunnel_index);
    return true;
  });
}

[[gnu::always_inline]] inline void Outbound::encapsulate(rte_mbuf* packet, Tunnel& tunnel,
                                                         uint32_t tunnel_index) {
  if (!tunnel.sequence.can_take()) {
    const bool exhausted = tunnel.sequence.is_exhausted();
    return context_.ledger.drop(packet, Side::kPlain,
                                exhausted ? Drop::kSequenceExhausted : Drop::kSequenceUnreserved);
  }

  const TunnelSpec& spec = tunnel.spec;
  const Ipv4Packet inner = ip_of(packet);
  const uint64_t sequence = tunnel.sequence.take();
  const auto [key, iv] =
      tunnel.outbound_epochs != nullptr
          ? tunnel.outbound_epochs->take(inner.size())
          : OutboundEpochs::Turn{spec.outbound.key, spec.suite->has_counter_iv()
                                                        ? Iv{0, tunnel.sequence.iv_of(sequence)}
                                                        : random_ivs_.take()};
  inner.decrement_ttl();
  esp::write_front(spec, inner, sequence, iv);
  uint8_t* payload = inner.bytes().data();
  set_ip(packet,
         {payload - esp::front_bytes(*spec.suite), esp::outer_length(*spec.suite, inner.size())});
  context_.scheduler.add({payload, sequence, iv.low, key, static_cast<uint16_t>(inner.size()),
                          Operation::kSeal, protocol::kIpv4},
                         {packet, tunnel_index}, context_.now);
}

}  // namespace warpseal
