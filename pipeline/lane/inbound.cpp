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

  const auto arrival = examine(packet, tunnel);
  if (!arrival) return;
  const Ticket ticket{packet, tunnel_index, outer.tos()};
  if (tunnel.inbound_epochs == nullptr) return start(*arrival, Operation::kOpen, sa.key, ticket);
  if (!waiting_.holds(tunnel_index) && open_if_built(*arrival, ticket)) return;
  const uint16_t seat = waiting_.hold(tunnel_index, packet);
  if (tunnel.inbound_epochs->find(Epoch::of(arrival->iv)) == nullptr)
    verify(*arrival, tunnel_index, seat);
}

// Drops a packet that is not worth the engine's time.
[[gnu::always_inline]] inline std::optional<Inbound::Arrival> Inbound::examine(
    rte_mbuf* packet, const Tunnel& tunnel) {
  const auto received = esp::parse(*tunnel.spec.suite, ip_of(packet).payload());
  if (received) {
    const uint64_t sequence = tunnel.window.extend(received->sequence_low);
    if (tunnel.window.is_fresh(sequence))
      return Arrival{received->ciphertext, sequence, received->iv};
  }
  drop(packet, received ? Drop::kReplay : Drop::kMalformed);
  return std::nullopt;
}

[[gnu::always_inline]] inline void Inbound::start(const Arrival& arrival, Operation operation,
                                                  KeySlot key, Ticket ticket) {
  context_.scheduler.add({arrival.ciphertext.data(), arrival.sequence, arrival.iv.low, key,
                          static_cast<uint16_t>(arrival.ciphertext.size()), operation, 0},
                         ticket, context_.now);
}

inline bool Inbound::open_if_built(const Arrival& arrival, const Ticket& ticket) {
  InboundEpochs& epochs = *context_.fabric.tunnels[ticket.tunnel].inbound_epochs;
  EpochSlot* slot = epochs.find(Epoch::of(arrival.iv));
  if (slot == nullptr || !slot->is_built()) return false;
  epochs.take(*slot);
  start(arrival, Operation::kOpen, slot->key, ticket);
  return true;
}

// Anyone can name an epoch, so none is built before a packet has proved that the peer uses it.
void Inbound::verify(const Arrival& arrival, uint32_t tunnel_index, uint16_t seat) {
  waiting_[seat].proof = WaitingRoom::Proof::kAsked;
  start(arrival, Operation::kVerify, context_.fabric.tunnels[tunnel_index].spec.inbound.key,
        {waiting_[seat].packet, tunnel_index, 0, seat});
}

bool Inbound::resume() {
  return waiting_.drain([this](uint32_t tunnel, uint16_t seat) { return resume(tunnel, seat); });
}

// Says whether the packet has left its seat.
bool Inbound::resume(uint32_t tunnel_index, uint16_t seat) {
  using enum WaitingRoom::Proof;
  rte_mbuf* packet = waiting_[seat].packet;
  const WaitingRoom::Proof proof = waiting_[seat].proof;
  if (proof == kForged || proof == kUnanswered) {
    drop(packet, proof == kForged ? Drop::kAuthFailed : Drop::kEngineFailure);
    return true;
  }
  if (proof == kAsked || context_.scheduler.room() == 0) return false;
  Tunnel& tunnel = context_.fabric.tunnels[tunnel_index];
  const auto arrival = examine(packet, tunnel);
  if (!arrival) return true;
  if (open_if_built(*arrival, {packet, tunnel_index, ip_of(packet).tos()})) {
    tunnel.decrypted.stalls.add();
    return true;
  }
  if (const Epoch epoch = Epoch::of(arrival->iv); tunnel.inbound_epochs->find(epoch) == nullptr) {
    if (proof == kAuthentic) {
      tunnel.inbound_epochs->demand(epoch);
    } else {
      verify(*arrival, tunnel_index, seat);
    }
  }
  return false;
}

void Inbound::finish(const Ticket& ticket, const Job& job, JobResult result) {
  using enum WaitingRoom::Proof;
  const bool authentic =
      result.status == JobStatus::kDone || result.status == JobStatus::kBadPadding;
  if (job.operation == Operation::kVerify) {
    waiting_[ticket.seat].proof = authentic                                 ? kAuthentic
                                  : result.status == JobStatus::kAuthFailed ? kForged
                                                                            : kUnanswered;
    return;
  }
  rte_mbuf* packet = ticket.packet;
  Tunnel& tunnel = context_.fabric.tunnels[ticket.tunnel];
  if (tunnel.inbound_epochs != nullptr) tunnel.inbound_epochs->release(job.key, authentic);
  if (result.status == JobStatus::kAuthFailed) return drop(packet, Drop::kAuthFailed);
  if (!authentic) return drop(packet, Drop::kEngineFailure);
  // Only now, authenticated and in order, may it move the window. Its twin may just have done so.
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
