// When memif's peer disconnects, the driver unmaps the rings on DPDK's interrupt thread, without
// waiting for a burst that is using them. This makes it wait.
#pragma once

#include <rte_lcore.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace warpseal {

// Lives for one call of the driver's receive or transmit function. It never waits.
class MemifBurst {
 public:
  MemifBurst() { under_way_.fetch_add(1); }
  ~MemifBurst() { under_way_.fetch_sub(1, std::memory_order_release); }
  MemifBurst(const MemifBurst&) = delete;
  MemifBurst& operator=(const MemifBurst&) = delete;

  // For those that have begun, or a second if one hangs.
  static void await_all();

 private:
  struct alignas(64) Count {
    std::atomic<unsigned> bursts;
  };

  // By thread. The last is for all that DPDK does not know.
  static std::array<Count, RTE_MAX_LCORE + 1> counts_;
  std::atomic<unsigned>& under_way_ =
      counts_[std::min<unsigned>(rte_lcore_id(), RTE_MAX_LCORE)].bursts;
};

// Whether the function is one of the memif driver's.
bool is_in_memif(const void* function);

}  // namespace warpseal
