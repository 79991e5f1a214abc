// What a lane tells the supervisor about SAs. The names are PF_KEY's (RFC 2367) and XFRM's.
#pragma once

#include <variant>

#include "common/bounded_queue.h"
#include "pipeline/ipsec/flow.h"
#include "pipeline/ipsec/lifetime.h"

namespace warpseal {

struct Sa;
struct Tunnel;
class TunnelTable;

struct AcquireEvent {
  const Tunnel* tunnel;
  std::optional<Flow> flow;
};
struct ExpireEvent {
  const Sa* sa;
  LifetimeState state;
};
struct MappingEvent {
  const Sa* sa;
  Address address;
  uint16_t port;
};
// Its pointers are valid until the supervisor has read it.
using SaEvent = std::variant<AcquireEvent, ExpireEvent, MappingEvent>;
using EventQueue = BoundedQueue<SaEvent>;

// Posts one lane's acquire events, at a limited rate.
class AcquireLimiter {
 public:
  explicit AcquireLimiter(EventQueue& events) : events_(events) {}

  // For a packet that found no SA in the tunnel.
  void acquire(const Tunnel& tunnel, const std::optional<Flow>& flow, Instant now);
  // A peer that sends ESP to a tunnel that is down has SAs which this end has lost. Anyone can
  // forge that, but all it brings about is a negotiation with the real peer.
  void note_unknown_spi(const TunnelTable& tunnels, const Address& peer, Instant now);

 private:
  Instant& silence_for(uint64_t hash) {
    return silent_until_[(hash * 0x9e3779b97f4a7c15 >> 32) % silent_until_.size()];
  }
  bool post(const Tunnel& tunnel, const std::optional<Flow>& flow, Instant now);

  EventQueue& events_;
  std::array<Instant, 1024> silent_until_{};
};

}  // namespace warpseal
