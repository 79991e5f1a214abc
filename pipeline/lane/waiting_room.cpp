#include "pipeline/lane/waiting_room.h"

#include <numeric>

namespace warpseal {

WaitingRoom::WaitingRoom(size_t tunnels, Side side, Ledger& ledger)
    : side_(side),
      ledger_(ledger),
      seats_(limits::kWaitingForKeys),
      free_(seats_.size()),
      queues_(tunnels) {
  std::iota(free_.begin(), free_.end(), 0);
  waiting_.reserve(seats_.size());
}

uint16_t WaitingRoom::hold(uint32_t tunnel, rte_mbuf* packet) {
  const uint16_t seat = free_.back();
  free_.pop_back();
  seats_[seat] = {packet, kNoSeat, Proof::kNone};
  Queue& queue = queues_[tunnel];
  if (queue.first == kNoSeat) waiting_.push_back(tunnel);
  (queue.first == kNoSeat ? queue.first : seats_[queue.last].next) = seat;
  queue.last = seat;
  publish_count();
  return seat;
}

void WaitingRoom::drop_all(Drop reason) {
  drain([&](uint32_t /*tunnel*/, uint16_t seat) {
    ledger_.drop(seats_[seat].packet, side_, reason);
    return true;
  });
}

}  // namespace warpseal
