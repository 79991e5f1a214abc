// What passes between the supervisor and the lanes.
#pragma once

#include "common/rcu.h"
#include "pipeline/ipsec/sad.h"
#include "pipeline/ipsec/tunnel.h"

namespace warpseal {

// A copy of a packet for an SA that has been refusing all.
struct EsnSample {
  Spi spi;
  uint16_t length;
  std::array<uint8_t, kMaxJobBytes> esp;
};

struct SharedState {
  // An SA that moves has two positions for a moment.
  SharedState(size_t key_slots, size_t lanes) : sad(key_slots + key_slots / 8), rcu(lanes) {
    for (size_t i = 0; i < lanes; ++i) {
      events.emplace_back(limits::kSaEvents);
      esn_samples.emplace_back(1);
    }
  }

  Sad sad;
  Rcu rcu;
  std::deque<EventQueue> events;  // these two by lane
  std::deque<BoundedQueue<EsnSample>> esn_samples;
};

}  // namespace warpseal
