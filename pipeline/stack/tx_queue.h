#pragma once

#include "common/time.h"
#include "pipeline/stack/accounting.h"
#include "pipeline/stack/adjacency.h"

namespace warpseal {

// One lane's frames on their way to one port, in order. What the port cannot take yet waits here,
// and the lane receives less meanwhile, so that overload is shed before the cipher and not after.
class alignas(64) TxQueue {
 public:
  // What it drops counts under `direction`.
  TxQueue(size_t capacity, Direction direction, Accounting& stats)
      : backlog_(capacity), direction_(direction), stats_(stats) {}

  TxQueue(TxQueue&&) = default;

  WARPSEAL_HOT void send(rte_mbuf* frame) {
    if (usually(tail_ != end_) || compact()) {
      *tail_++ = frame;
    } else {
      stats_.drop(frame, direction_, Drop::kTransmitFull);
    }
  }
  // For an untagged frame that began in the gateway.
  void send_own(rte_mbuf* frame, const Interface& interface);

  // transmit(burst) returns how many the port took. Returns how many frames left.
  template <class Transmit>
  size_t flush(Instant now, const Transmit& transmit) {
    if (empty()) return 0;
    rte_mbuf** const before = head_;
    for (bool took_all = true; took_all && !empty();) {
      const Burst run(head_, std::min(size(), limits::kMaxRxBurst));
      const size_t taken = transmit(run);
      head_ += taken;
      took_all = taken == run.size();
    }
    const size_t sent = head_ - before;
    note_progress(sent, now);
    return sent;
  }
  void drop_all(Drop reason);

  bool empty() const { return head_ == tail_; }
  // Whether the port left frames behind at the last flush.
  bool is_behind() const { return is_behind_; }
  bool is_congested() const { return size() >= limits::kBacklogPause; }

 private:
  size_t size() const { return tail_ - head_; }
  // Says whether that has made room.
  WARPSEAL_COLD bool compact();
  void note_progress(size_t sent, Instant now);

  std::vector<rte_mbuf*> backlog_;
  rte_mbuf** head_ = backlog_.data();
  rte_mbuf** tail_ = head_;
  rte_mbuf** end_ = head_ + backlog_.size();
  Instant refused_since_ = Instant::max();
  bool is_behind_ = false;
  Direction direction_;
  Accounting& stats_;
};

}  // namespace warpseal
