#pragma once

#include <algorithm>

#include "common/inlining.h"
#include "common/prefetch.h"
#include "pipeline/io/packet_pool.h"

namespace warpseal {

// Draws a burst that has just arrived into the L2 cache, bit by bit, while the lane does other
// work. Each packet costs misses, and in a virtual machine a page walk of some 40 ns, of which a
// core has hardly more than one going at a time. So half of them are spread over the finishing of
// earlier packets, and the rest over the work on the burst itself.
class Prefetcher {
 public:
  void begin(Burst packets) {
    next_ = packets.data();
    end_ = next_ + packets.size();
  }
  void skip_to(rte_mbuf* const* place) { next_ = std::max(next_, place); }

  // For each packet of other work, with its place in that work.
  WARPSEAL_HOT void advance(size_t turn) {
    if (turn % 2 != 0 || next_ == end_) return;
    rte_mbuf* packet = *next_++;
    prefetch_to_l2(packet);
    prefetch_to_l2(PacketPool::usual_frame_of(packet));
  }

 private:
  rte_mbuf* const* next_ = nullptr;
  rte_mbuf* const* end_ = nullptr;
};

}  // namespace warpseal
