#include "pipeline/lane/pending_queue.h"

#include <numeric>

namespace warpseal {

PendingQueue::PendingQueue(Direction direction, Stats& stats)
    : direction_(direction), stats_(stats), slots_(limits::kPendingPackets), free_(slots_.size()) {
  std::iota(free_.begin(), free_.end(), 0);
  waiting_.reserve(slots_.size());
}

uint16_t PendingQueue::hold(Sa& sa, rte_mbuf* packet) {
  const uint16_t slot = free_.back();
  free_.pop_back();
  slots_[slot] = {packet, kNone, Proof::kNone};
  if (sa.first_pending == kNone) waiting_.push_back(&sa);
  (sa.first_pending == kNone ? sa.first_pending : slots_[sa.last_pending].next) = slot;
  sa.last_pending = slot;
  publish_count();
  return slot;
}

void PendingQueue::drop_all(Drop reason) {
  drain([&](Sa& /*sa*/, uint16_t slot) {
    stats_.drop(slots_[slot].packet, direction_, reason);
    return true;
  });
}

}  // namespace warpseal
