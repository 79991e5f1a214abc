#include "pipeline/lane/inbound.h"

#include "pipeline/esp/tunnel_mode.h"

namespace warpseal {

void Inbound::admit(rte_mbuf* packet) {
  if (ip_of(packet).is_fragment()) packet = take_fragment(packet);
  if (packet != nullptr) submit(packet);
}

// Later fragments carry no SPI, so all of one peer's meet on one lane.
rte_mbuf* Inbound::take_fragment(rte_mbuf* fragment) {
  const size_t lane = ip_of(fragment).source().bits % context_.fabric.inboxes.lanes();
  if (lane == context_.lane) return reassembler_.add(fragment);
  context_.handover.cipher.pass(fragment, lane);
  return nullptr;
}

inline uint32_t Inbound::find_tunnel(Spi spi) {
  if (spi != recent_spi_) {
    recent_spi_ = spi;
    recent_tunnel_ = context_.fabric.tunnels.find_inbound(spi);
  }
  return recent_tunnel_;
}

inline void Inbound::submit(rte_mbuf* packet) {
  const Ipv4Packet outer = ip_of(packet);
  const auto spi = esp::read_spi(outer.payload());
  if (!spi) return drop(packet, Drop::kMalformed);
  const uint32_t tunnel_index = find_tunnel(*spi);
  if (tunnel_index == TunnelIndex::kNone) return drop(packet, Drop::kUnknownSpi);

  const Tunnel& tunnel = context_.fabric.tunnels[tunnel_index];
  const SaIdentity& sa = tunnel.spec.inbound;
  if (sa.lane != context_.lane) return context_.handover.cipher.pass(packet, sa.lane);

  const auto received = esp::parse(*tunnel.spec.suite, outer.payload());
  if (!received) return drop(packet, Drop::kMalformed);
  const uint64_t sequence = tunnel.window.extend(received->sequence_low);
  if (!tunnel.window.is_fresh(sequence)) return drop(packet, Drop::kReplay);

  context_.scheduler.add({received->ciphertext.data(), sequence, received->iv, sa.key,
                          static_cast<uint16_t>(received->ciphertext.size()), Operation::kOpen, 0},
                         {packet, tunnel_index, outer.tos()}, context_.now);
}

void Inbound::finish(const Ticket& ticket, const Job& job, JobResult result) {
  rte_mbuf* packet = ticket.packet;
  if (result.status == JobStatus::kAuthFailed) return drop(packet, Drop::kAuthFailed);
  if (result.status != JobStatus::kDone && result.status != JobStatus::kBadPadding) {
    return drop(packet, Drop::kEngineFailure);
  }
  // Only now, authenticated and in order, may it move the window. Its twin may just have done so.
  Tunnel& tunnel = context_.fabric.tunnels[ticket.tunnel];
  if (!tunnel.window.accept(job.sequence)) return drop(packet, Drop::kReplay);
  if (result.status == JobStatus::kBadPadding) return drop(packet, Drop::kBadPadding);
  if (result.next_header != protocol::kIpv4) {
    const bool dummy = result.next_header == protocol::kNoNextHeader;  // section 2.6
    return drop(packet, dummy ? Drop::kDummy : Drop::kUnsupportedProtocol);
  }

  const auto inner = Ipv4Packet::parse({job.payload, result.length});
  if (!inner) return drop(packet, Drop::kMalformed);
  if (!tunnel.spec.admits_inbound(inner->source(), inner->destination())) {
    return drop(packet, Drop::kSelectorMismatch);
  }
  if (!esp::merge_ecn(ticket.outer_tos, *inner)) return drop(packet, Drop::kCongestion);
  tunnel.decrypted.add(inner->size());
  set_ip(packet, inner->bytes());
  forward(packet, *inner);
}

inline void Inbound::forward(rte_mbuf* packet, const Ipv4Packet& inner) {
  constexpr auto kPath = Responder::Path::kTunnel;
  const Interface& plain = context_.interface(Side::kPlain);
  const Ipv4 destination = inner.destination();
  if (plain.owns(destination)) return responder_.take_own(packet, kPath);
  if (inner.ttl() <= 1) {
    return responder_.refuse(packet, kPath, Drop::kTtlExpired, icmp::kTimeExceeded);
  }
  if (inner.size() > plain.port.mtu()) {
    return responder_.refuse_too_big(packet, kPath, plain.port.mtu());
  }
  inner.decrement_ttl();
  context_.egress.plain.send_ip(packet, destination, context_.now);
}

}  // namespace warpseal
