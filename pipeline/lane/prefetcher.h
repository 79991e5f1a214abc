#pragma once

#include <algorithm>

#include "common/prefetch.h"
#include "pipeline/io/packet_pool.h"
#include "pipeline/stack/link.h"

namespace warpseal {

inline constexpr size_t kPrefetchToL1 = 24;  // packets ahead
inline constexpr size_t kPrefetchToL2 = 48;

// Draws a burst that has just arrived into the cache. Another core or a device wrote each packet
// last, so every line is a miss. A core can have more of those under way to its L2 cache than to
// its L1 cache, so packets are fetched in two steps.
class Prefetcher {
 public:
  // It fills kPrefetchToL2 places after the burst, so that advance_to() need not look for its end.
  Prefetcher(Burst frames, bool needs_second_line)
      : second_line_(needs_second_line ? kCacheLineBytes : 0) {
    std::fill_n(frames.data() + frames.size(), kPrefetchToL2, frames.back());
    for (rte_mbuf* packet : frames.first(std::min(kPrefetchToL2, frames.size()))) to_l2(packet);
    for (rte_mbuf* packet : frames.first(std::min(kPrefetchToL1, frames.size()))) to_l1(packet);
  }

  // For each packet of the burst in turn.
  WARPSEAL_HOT void advance_to(rte_mbuf* const* place, Role role) const {
    to_l2(place[kPrefetchToL2]);
    if (role == Role::kCipher) {
      prefetch_to_l2(PacketPool::usual_frame_of(place[kPrefetchToL2]) + second_line_);
    }
    to_l1(place[kPrefetchToL1]);
    if (role == Role::kPlain) {  // for the outer headers
      prefetch_to_write(PacketPool::usual_frame_of(place[kPrefetchToL1]) - 1);
    }
  }

  // Packets that are not read inline mostly come in runs, and are fragments: those are chained,
  // and the second is copied to the end of the first.
  static void expect_fragments(rte_mbuf* const* place) {
    const rte_mbuf* packet = place[kPrefetchToL1 / 3];
    prefetch_to_write(packet, sizeof *packet);
    prefetch_to_read(frame_of(packet).data() + kCacheLineBytes);
    prefetch_to_write(frame_of(packet).data() + packet->data_len, 3 * kCacheLineBytes);
  }

 private:
  WARPSEAL_HOT static void to_l2(rte_mbuf* packet) {
    prefetch_to_l2(packet);
    prefetch_to_l2(PacketPool::usual_frame_of(packet));
  }

  WARPSEAL_HOT void to_l1(rte_mbuf* packet) const {
    const uint8_t* frame = PacketPool::usual_frame_of(packet);
    prefetch_to_write(packet);
    prefetch_to_write(frame);
    prefetch_to_read(frame + second_line_);
  }

  size_t second_line_;
};

}  // namespace warpseal
