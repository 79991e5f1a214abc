#pragma once

#include "pipeline/io/packet.h"

namespace warpseal {

// NICs' vector drivers want a multiple of 8. Some refill only this many descriptors in a call,
// however many it takes, and would run into stale ones and hand out a buffer twice.
inline constexpr size_t kReceiveStep = 32;

// `receive` fills the start of a burst, and returns how many.
template <class Receive>
Burst receive_in_steps(Burst room, const Receive& receive) {
  size_t count = 0;
  for (size_t last = kReceiveStep; last == kReceiveStep && count + last <= room.size();) {
    count += last = receive(room.subspan(count, kReceiveStep));
  }
  return room.first(count);
}

}  // namespace warpseal
