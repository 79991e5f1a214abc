#include "pipeline/lane/pending_queue.h"

#include <numeric>

namespace warpseal {

PendingQueue::PendingQueue(Side side, Stats& stats)
    : side_(side), stats_(stats), seats_(limits::kPendingPackets), free_(seats_.size()) {
  std::iota(free_.begin(), free_.end(), 0);
  waiting_.reserve(seats_.size());
}

uint16_t PendingQueue::hold(Sa& sa, rte_mbuf* packet) {
  const uint16_t seat = free_.back();
  free_.pop_back();
  seats_[seat] = {packet, kNoSeat, Proof::kNone};
  if (sa.first_waiting == kNoSeat) waiting_.push_back(&sa);
  (sa.first_waiting == kNoSeat ? sa.first_waiting : seats_[sa.last_waiting].next) = seat;
  sa.last_waiting = seat;
  publish_count();
  return seat;
}

void PendingQueue::drop_all(Drop reason) {
  drain([&](Sa& /*sa*/, uint16_t seat) {
    stats_.drop(seats_[seat].packet, side_, reason);
    return true;
  });
}

}  // namespace warpseal
