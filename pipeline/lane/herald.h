#pragma once

#include "pipeline/ipsec/shared_state.h"
#include "pipeline/ipsec/tunnel_table.h"

namespace warpseal {

// Tells the supervisor what one lane finds out about SAs, and never too often.
class Herald {
 public:
  explicit Herald(BoundedQueue<SaEvent>& events) : notices_(events) {}

  // Whether the SA may carry a packet that brings its use to this.
  bool allows(Sa& sa, Volume used) {
    sa.state = std::max(sa.state, sa.spec.lifetime.state_at(used));
    if (sa.state != sa.reported_state && notices_.post(ExpireEvent{&sa, sa.state})) {
      sa.reported_state = sa.state;
    }
    return sa.state != LifetimeState::kHardExpired;
  }

  // For a packet that found no SA in the tunnel.
  void ask_for(const Tunnel& tunnel, const std::optional<Flow>& flow, Instant now);
  // A peer that sends ESP to a tunnel that is down has SAs which this end has lost. Anyone can
  // forge that, but all it brings about is a negotiation with the real peer.
  void note_unknown_spi(const TunnelTable& tunnels, const Address& peer, Instant now);
  void report_move(InboundSa& sa, const Address& address, uint16_t port, Instant now);

 private:
  Instant& silence_for(uint64_t hash) {
    return silent_until_[(hash * 0x9e3779b97f4a7c15 >> 32) % silent_until_.size()];
  }
  bool post_wish(const Tunnel& tunnel, const std::optional<Flow>& flow, Instant now);

  BoundedQueue<SaEvent>& notices_;
  std::array<Instant, 1024> silent_until_{};
};

}  // namespace warpseal
