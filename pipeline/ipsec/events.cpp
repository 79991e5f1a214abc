#include "pipeline/ipsec/events.h"

#include "pipeline/ipsec/tunnel_table.h"

namespace warpseal {

void AcquireLimiter::acquire(const Tunnel& tunnel, const std::optional<Flow>& flow, Instant now) {
  const uint64_t hosts = flow ? flow->local.hash() + std::rotl(flow->remote.hash(), 32) : 0;
  Instant& silent_until = silence_for(hosts + tunnel.identity);
  // Many tunnels that are down keep the whole table silent.
  const bool is_overdue =
      now >= tunnel.next_acquire.load(std::memory_order_relaxed) + limits::kMaxAcquireDelay;
  if ((now >= silent_until || is_overdue) && post(tunnel, flow, now))
    silent_until = now + limits::kSaEventInterval;
}

void AcquireLimiter::note_unknown_spi(const TunnelTable& tunnels, const Address& peer,
                                      Instant now) {
  Instant& silent_until = silence_for(peer.hash());
  if (now < silent_until || !tunnels.has_negotiated()) return;
  for (const Tunnel* tunnel : tunnels.tunnels_to(peer)) {
    silent_until = now + limits::kSaEventInterval;
    if (tunnel->child_sas().senders().empty()) post(*tunnel, std::nullopt, now);
  }
}

// Acquires repeat, so half the queue is kept for the events that may not.
bool AcquireLimiter::post(const Tunnel& tunnel, const std::optional<Flow>& flow, Instant now) {
  if (!tunnel.spec.is_negotiated || now < tunnel.next_acquire.load(std::memory_order_relaxed) ||
      events_.room() <= limits::kSaEvents / 2) {
    return false;
  }
  tunnel.next_acquire.store(now + limits::kAcquireInterval, std::memory_order_relaxed);
  return events_.post(AcquireEvent{&tunnel, flow});
}

}  // namespace warpseal
