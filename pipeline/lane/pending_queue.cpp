#include "pipeline/lane/pending_queue.h"

#include <numeric>

namespace warpseal {

PendingQueue::PendingQueue(Direction direction, Stats& stats)
    : direction_(direction), stats_(stats), slots_(limits::kPendingPackets), free_(slots_.size()) {
  std::iota(free_.begin(), free_.end(), 0);
  waiting_.reserve(slots_.size());
}

std::optional<uint16_t> PendingQueue::hold(Sa& sa, rte_mbuf* packet) {
  constexpr size_t kPerFreeSlot =
      limits::kPendingPerSa / (limits::kPendingPackets - limits::kPendingPerSa);
  const bool is_first = sa.first_pending == kNone;
  const uint16_t number = is_first ? 0 : slots_[sa.last_pending].number + 1;
  const uint16_t held = is_first ? 0 : number - slots_[sa.first_pending].number;
  if (held >= kPerFreeSlot * free_.size()) {
    stats_.drop_for(sa, packet, direction_, Drop::kPendingFull);
    return std::nullopt;
  }
  const uint16_t slot = free_.back();
  free_.pop_back();
  slots_[slot] = {packet, kNone, number, Proof::kNone};
  if (is_first) waiting_.push_back(&sa);
  (is_first ? sa.first_pending : slots_[sa.last_pending].next) = slot;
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
