#pragma once

#include "common/time.h"
#include "pipeline/stack/accounting.h"
#include "pipeline/stack/adjacency.h"

namespace warpseal {

// One lane's frames on their way to one port, in order. What the port cannot take yet waits here,
// up to a limit. The lane goes on receiving, since other packets are not for this port.
class alignas(64) TxQueue {
 public:
  // What it drops counts under `direction`.
  TxQueue(const Port& port, size_t capacity, Direction direction, Accounting& stats)
      : backlog_(capacity), port_(port), direction_(direction), stats_(stats) {}

  TxQueue(TxQueue&&) = default;

  WARPSEAL_HOT void send(rte_mbuf* frame) {
    if (usually(tail_ != end_) || compact()) {
      *tail_++ = frame;
    } else {
      stats_.drop(frame, direction_, Drop::kTransmitFull);
    }
  }
  void send(Burst frames) {
    if (end_ - tail_ >= std::ssize(frames)) {
      tail_ = std::ranges::copy(frames, tail_).out;
    } else {
      for (rte_mbuf* frame : frames) send(frame);
    }
  }
  // For an untagged frame that began in the gateway. While the link is down, it only frees it.
  void send_own(rte_mbuf* frame, const Interface& interface);
  // If the port is behind, the frames since backlog() gave that number overtake the others, until
  // `most` have.
  void expedite(size_t backlog_before, size_t most);
  size_t backlog() const { return size() - expedited_; }

  // transmit(burst) returns how many the port took. Returns how many frames left.
  template <class Transmit>
  size_t flush(Instant now, const Transmit& transmit) {
    if (empty()) return 0;
    if (!usually(is_link_up())) {
      drop_all(Drop::kLinkDown);
      return 0;
    }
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
  size_t size() const { return tail_ - head_; }
  bool is_link_up() const { return port_.is_link_up(); }

 private:
  // Says whether that has made room.
  WARPSEAL_COLD bool compact();
  void note_progress(size_t sent, Instant now);

  std::vector<rte_mbuf*> backlog_;
  rte_mbuf** head_ = backlog_.data();
  rte_mbuf** tail_ = head_;
  rte_mbuf** end_ = head_ + backlog_.size();
  Instant refused_since_ = Instant::max();
  const Port& port_;
  size_t expedited_ = 0;  // they are at the head
  bool is_behind_ = false;
  Direction direction_;
  Accounting& stats_;
};

}  // namespace warpseal
