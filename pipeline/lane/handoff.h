// How a packet reaches the lane that owns its SA.
#pragma once

#include <rte_ring.h>

#include <optional>
#include <vector>

#include "common/dpdk.h"
#include "common/limits.h"
#include "common/time.h"
#include "pipeline/lane/stats.h"

namespace warpseal {

// One ring for each lane and side: any lane puts in, the owner takes out.
class HandoffRings {
 public:
  explicit HandoffRings(size_t lanes);

  size_t lanes() const { return rings_.size(); }
  rte_ring* of(size_t lane, Side side) const { return rings_[lane][side].get(); }

 private:
  std::vector<BySide<DpdkPointer<rte_ring, rte_ring_free>>> rings_;
};

// One lane's use of the inboxes for one side. It gathers packets, so that a ring is locked once for
// a burst. What a full ring cannot take waits here, and the lane leaves its port's packets in their
// queue meanwhile.
class Handoff {
 public:
  Handoff(const HandoffRings& inboxes, size_t lane, Side side, Stats& stats);

  void pass(rte_mbuf* packet, size_t to_lane) {
    Outbox& outbox = outboxes_[to_lane];
    if (outbox.count == outbox.packets.size()) return stats_.drop(packet, side_, Drop::kLaneFull);
    outbox.packets[outbox.count++] = packet;
    waiting_ |= uint64_t{1} << to_lane;
  }
  void flush(Instant now) {
    if (waiting_ != 0) offer_outboxes(now);
  }
  bool is_congested() const { return waiting_ != 0; }
  void drop_all(Drop reason);

  Burst take(Burst room) const {
    auto** slots = reinterpret_cast<void**>(room.data());
    return room.first(rte_ring_sc_dequeue_burst(inbox_, slots, room.size(), nullptr));
  }
  bool empty() const { return waiting_ == 0 && rte_ring_empty(inbox_) != 0; }

 private:
  struct Outbox {
    rte_ring* ring = nullptr;
    std::array<rte_mbuf*, limits::kHandoffBufferPackets> packets{};
    size_t count = 0;
    std::optional<Instant> refused_since;
  };

  void offer_outboxes(Instant now);

  Side side_;
  Stats& stats_;
  rte_ring* inbox_;
  std::vector<Outbox> outboxes_;
  uint64_t waiting_ = 0;  // a bit for each outbox that holds packets
  static_assert(limits::kLanes <= 64);
};

}  // namespace warpseal
