#pragma once

#include <optional>
#include <vector>

#include "common/limits.h"
#include "common/time.h"
#include "pipeline/io/port.h"
#include "pipeline/lane/stats.h"
#include "pipeline/stack/link.h"

namespace warpseal {

// One lane's frames on their way to one port, in order. What the port cannot take yet waits here,
// and the lane takes in less meanwhile, so that overload is shed before the cipher and not after.
class Transmitter {
 public:
  Transmitter(Port& port, Side side, size_t lane, size_t capacity, Stats& stats);

  void send(rte_mbuf* frame) {
    if (tail_ - head_ > last_place_) return stats_.drop(frame, from(), Drop::kTransmitFull);
    backlog_[tail_++ & last_place_] = frame;
  }

  // For an untagged frame that began in the gateway.
  void send_own(rte_mbuf* frame, const Link& link);

  // Says whether any frame left.
  bool flush(Instant now) { return !empty() && offer_backlog(now); }
  void drop_all(Drop reason);

  bool empty() const { return head_ == tail_; }
  bool is_congested() const { return tail_ - head_ >= limits::kBacklogPause; }

 private:
  Side from() const { return opposite(side_); }
  Burst oldest_run();
  bool offer_backlog(Instant now);

  Port& port_;
  Side side_;
  size_t lane_;
  Stats& stats_;
  std::vector<rte_mbuf*> backlog_;  // a ring whose size is a power of two
  size_t last_place_ = backlog_.size() - 1;
  size_t head_ = 0;
  size_t tail_ = 0;
  std::optional<Instant> refused_since_;
};

}  // namespace warpseal
