#pragma once

#include <algorithm>

#include "common/prefetch.h"
#include "pipeline/io/packet_pool.h"
#include "pipeline/stack/link.h"

namespace warpseal {

inline constexpr size_t kPrefetchAhead = 24;  // packets

// Draws a burst that has just arrived into the cache. Another core or a device wrote each packet
// last, so every line is a miss, and in a virtual machine most packets cost a page walk too. Those
// hardly overlap with each other, only with work, so each packet's work starts one packet's fetch.
template <Role kRole>
class Prefetcher {
 public:
  // It fills kPrefetchAhead places after the burst, so that advance_to() need not look for its end.
  Prefetcher(Burst frames, bool needs_second_line)
      : second_line_(needs_second_line ? kCacheLineBytes : 0) {
    std::fill_n(frames.data() + frames.size(), kPrefetchAhead, frames.back());
    for (rte_mbuf* packet : frames.first(std::min(kPrefetchAhead, frames.size()))) fetch(packet);
  }

  // For each packet of the burst in turn.
  WARPSEAL_HOT void advance_to(rte_mbuf* const* place) const { fetch(place[kPrefetchAhead]); }

  // Packets that are not read inline mostly come in runs, and are fragments: those are chained,
  // and the second is copied to the end of the first.
  static void expect_fragments(rte_mbuf* const* place) {
    const rte_mbuf* packet = place[kPrefetchAhead / 3];
    prefetch_to_write(packet, sizeof *packet);
    prefetch_to_read(frame_of(packet).data() + kCacheLineBytes);
    prefetch_to_write(frame_of(packet).data() + packet->data_len, 3 * kCacheLineBytes);
  }

 private:
  WARPSEAL_HOT void fetch(rte_mbuf* packet) const {
    const uint8_t* frame = PacketPool::usual_frame_of(packet);
    prefetch_to_write(packet);
    prefetch_to_write(frame);
    if (kRole == Role::kPlain) prefetch_to_write(frame - 1);  // for the outer headers
    prefetch_to_read(frame + second_line_);
  }

  size_t second_line_;
};

}  // namespace warpseal
