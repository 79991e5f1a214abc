// Which of the tester's threads sends and receives on which queue.
#pragma once

#include <algorithm>
#include <vector>

#include "common/direction.h"

namespace warpseal::bench::rfc2544 {

// Directions are the gateway's: outbound frames are sent plain and arrive as ESP.
struct Duty {
  Direction direction;
  bool sends;  // or else receives
  uint16_t queue;
  double share;  // of its direction's frames, or 0 if it only answers ARP
};

// For each thread that gets any. `senders` has 0 for a direction that is not tested. Every receive
// queue is polled, since the gateway chooses among them.
inline std::vector<std::vector<Duty>> deal_duties(ByDirection<uint16_t> senders, uint16_t queues,
                                                  size_t threads) {
  std::vector<Duty> duties;
  for (const Direction direction : kDirections) {
    for (uint16_t queue = 0; queue < senders[direction]; ++queue) {
      duties.push_back({direction, true, queue, 1.0 / senders[direction]});
    }
    for (uint16_t queue = 0; queue < queues; ++queue) {
      duties.push_back({direction, false, queue, senders[direction] != 0 ? 1.0 / queues : 0});
    }
  }
  // The largest first, each to the thread that has the least so far.
  std::ranges::stable_sort(duties, std::greater(), &Duty::share);
  const auto busy = std::ranges::count_if(duties, [](const Duty& one) { return one.share != 0; });
  std::vector<std::vector<Duty>> dealt(std::min<size_t>(threads, busy));
  std::vector<double> loads(dealt.size());
  for (const Duty& duty : duties) {
    const auto least = std::ranges::min_element(loads);
    *least += duty.share;
    dealt[least - loads.begin()].push_back(duty);
  }
  return dealt;
}

// For ports on which threads can share a queue. One tunnel's frames all leave the gateway by one
// queue, so every thread receives on every queue, and sends an equal part in each direction.
inline std::vector<std::vector<Duty>> share_duties(ByDirection<uint16_t> senders, uint16_t queues,
                                                   size_t threads) {
  std::vector<std::vector<Duty>> dealt(threads);
  for (const Direction direction : kDirections) {
    const size_t used = senders[direction];
    const size_t parts = used == 0 ? 0 : std::max(threads, used);
    for (size_t part = 0; part < parts; ++part) {
      const auto queue = static_cast<uint16_t>(part % used);
      const size_t of_queue = (parts - queue + used - 1) / used;
      dealt[part % threads].push_back(
          {direction, true, queue, 1.0 / static_cast<double>(used * of_queue)});
    }
    for (size_t i = 0; i < threads * queues; ++i) {
      dealt[i / queues].push_back({direction, false, static_cast<uint16_t>(i % queues),
                                   used != 0 ? 1.0 / static_cast<double>(threads * queues) : 0});
    }
  }
  return dealt;
}

}  // namespace warpseal::bench::rfc2544
