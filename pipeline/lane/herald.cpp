#include "pipeline/lane/herald.h"

namespace warpseal {

void Herald::ask_for(const Tunnel& tunnel, const std::optional<Flow>& flow, Instant now) {
  const uint64_t hosts = flow ? flow->local.hash() + std::rotl(flow->remote.hash(), 32) : 0;
  Instant& silent_until = silence_for(hosts + tunnel.identity);
  if (now >= silent_until && post_wish(tunnel, flow, now)) {
    silent_until = now + limits::kSaEventInterval;
  }
}

void Herald::note_unknown_spi(const TunnelTable& tunnels, const Address& peer, Instant now) {
  Instant& silent_until = silence_for(peer.hash());
  if (now < silent_until) return;
  const auto candidates = tunnels.tunnels_to(peer);
  if (candidates.empty()) return;
  silent_until = now + limits::kSaEventInterval;
  for (const Tunnel* tunnel : candidates) {
    if (tunnel->child_sas().senders().empty()) post_wish(*tunnel, std::nullopt, now);
  }
}

// Wishes come again, so half the queue is kept for the notices that may not.
bool Herald::post_wish(const Tunnel& tunnel, const std::optional<Flow>& flow, Instant now) {
  if (!tunnel.spec.is_negotiated || now < tunnel.next_acquire.load(std::memory_order_relaxed) ||
      notices_.room() <= limits::kSaEvents / 2) {
    return false;
  }
  tunnel.next_acquire.store(now + limits::kAcquireInterval, std::memory_order_relaxed);
  return notices_.post(AcquireEvent{&tunnel, flow});
}

void Herald::report_move(InboundSa& sa, const Address& address, uint16_t port, Instant now) {
  if (now >= sa.next_mapping_report && notices_.post(MappingEvent{&sa, address, port})) {
    sa.next_mapping_report = now + limits::kSaEventInterval;
  }
}

}  // namespace warpseal
