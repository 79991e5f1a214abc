#pragma once

#include "common/limits.h"
#include "pipeline/stack/tx_queue.h"

namespace warpseal {

// When one slow burst ends, many behind it are ready at once, and would overflow a transmit
// backlog. So they wait for room, though not for ever: other traffic may be keeping the port full.
class TxPacer {
 public:
  bool may_send(const TxQueue& queue, Instant now) {
    if (queue.size() > limits::kTxBacklog / 2 && now < last_sent_ + kMaxWait) return false;
    last_sent_ = now;
    return true;
  }

 private:
  static constexpr std::chrono::milliseconds kMaxWait{1};

  Instant last_sent_;
};

}  // namespace warpseal
