#pragma once

#include <algorithm>

#include "common/prefetch.h"
#include "pipeline/io/packet_pool.h"

namespace warpseal {

// Draws a burst that has just arrived into the cache. Another core or a device wrote each packet
// last, so every line is a miss. A core can have more of those under way to its L2 cache than to
// its L1 cache, so packets are fetched in two steps.
class Prefetcher {
 public:
  static constexpr size_t kToL1 = 24;  // packets ahead
  static constexpr size_t kToL2 = 48;

  // It fills kToL2 places after the burst, so that reach() need not look for its end.
  Prefetcher(Burst frames, bool needs_second_line)
      : second_line_(needs_second_line ? kCacheLineBytes : 0) {
    std::fill_n(frames.data() + frames.size(), kToL2, frames.back());
    for (rte_mbuf* packet : frames.first(std::min(kToL1, frames.size()))) to_l1<false>(packet);
  }

  // For each packet of the burst in turn.
  template <bool kMayEncrypt>
  WARPSEAL_HOT void reach(rte_mbuf* const* place) const {
    to_l2(place[kToL2]);
    to_l1<kMayEncrypt>(place[kToL1]);
  }

  // Packets that are not read inline mostly come in runs, and are fragments: those are chained,
  // and the second is copied to the end of the first.
  static void reach_unusual(rte_mbuf* const* place) {
    const rte_mbuf* packet = place[kToL1 / 3];
    prefetch_to_write(packet, sizeof *packet);
    prefetch_to_read(frame_of(packet).data() + kCacheLineBytes);
    prefetch_to_write(frame_of(packet).data() + packet->data_len, 3 * kCacheLineBytes);
  }

  // Starts on a burst that will be worked on after something else.
  static void start(Burst frames) {
    for (rte_mbuf* packet : frames.first(std::min(kToL2, frames.size()))) to_l2(packet);
  }

 private:
  WARPSEAL_HOT static void to_l2(rte_mbuf* packet) {
    prefetch_to_l2(packet);
    prefetch_to_l2(PacketPool::usual_frame_of(packet));
  }

  template <bool kMayEncrypt>
  WARPSEAL_HOT void to_l1(rte_mbuf* packet) const {
    const uint8_t* frame = PacketPool::usual_frame_of(packet);
    prefetch_to_write(packet);
    prefetch_to_write(frame);
    if (kMayEncrypt) prefetch_to_write(frame - 1);  // for the outer headers
    prefetch_to_read(frame + second_line_);
  }

  size_t second_line_;
};

}  // namespace warpseal
