// What passes between the supervisor and the lanes.
#pragma once

#include <variant>

#include "common/bounded_queue.h"
#include "common/rcu.h"
#include "pipeline/ipsec/sad.h"
#include "pipeline/ipsec/tunnel.h"

namespace warpseal {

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
// Its pointers last until the supervisor has read it.
using SaEvent = std::variant<AcquireEvent, ExpireEvent, MappingEvent>;

// A copy of a packet for an SA that has been refusing all.
struct EsnSample {
  Spi spi;
  uint16_t length;
  std::array<uint8_t, kMaxJobBytes> esp;
};

struct SharedState {
  // An SA that moves has two positions for a moment.
  SharedState(size_t key_slots, size_t lanes) : sas(key_slots + key_slots / 8), rcu(lanes) {
    for (size_t i = 0; i < lanes; ++i) {
      events.emplace_back(limits::kSaEvents);
      esn_samples.emplace_back(1);
    }
  }

  Sad sas;
  Rcu rcu;
  std::deque<BoundedQueue<SaEvent>> events;  // these two by lane
  std::deque<BoundedQueue<EsnSample>> esn_samples;
};

}  // namespace warpseal
