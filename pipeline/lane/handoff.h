// How a packet reaches the lane that owns its SA.
#pragma once

#include <rte_ring.h>

#include "common/dpdk.h"
#include "common/time.h"
#include "pipeline/lane/stats.h"

namespace warpseal {

// One ring for each lane and direction: any lane puts in, the owner takes out.
class HandoffRings {
 public:
  explicit HandoffRings(size_t lanes);

  size_t lanes() const { return rings_.size(); }
  rte_ring* of(size_t lane, Direction direction) const { return rings_[lane][direction].get(); }

 private:
  std::vector<ByDirection<DpdkPointer<rte_ring, rte_ring_free>>> rings_;
};

// One lane's use of the rings of one direction. It gathers packets, so that a ring is locked once
// for a burst. What a full ring cannot take waits here, and the lane leaves its ports' packets in
// their queues meanwhile.
class Handoff {
 public:
  Handoff(const HandoffRings& rings, size_t lane, Direction direction, Stats& stats);

  size_t lanes() const { return buffers_.size(); }

  // For a packet with a Packet::Metadata.
  void pass(rte_mbuf* packet, size_t to_lane) {
    Buffer& buffer = buffers_[to_lane];
    if (!usually(buffer.count < buffer.packets.size()) && enqueue(buffer) == 0) {
      return stats_.drop(packet, direction_, Drop::kLaneFull);
    }
    buffer.packets[buffer.count++] = packet;
    waiting_ |= uint64_t{1} << to_lane;
  }
  // For a packet whose sender no pause would slow. It leaves room for a burst of the others.
  void pass_or_drop(rte_mbuf* packet, size_t to_lane) {
    const Buffer& buffer = buffers_[to_lane];
    rte_ring_free_count(buffer.ring) > buffer.count + limits::kMaxRxBurst
        ? pass(packet, to_lane)
        : stats_.drop(packet, direction_, Drop::kLaneFull);
  }
  void flush(Instant now) {
    if (waiting_ != 0) flush_buffers(now);
  }
  bool is_congested() const { return waiting_ != 0; }
  void drop_all(Drop reason);

  Burst receive(Burst room) const {
    auto** slots = reinterpret_cast<void**>(room.data());
    return room.first(rte_ring_sc_dequeue_burst(own_ring_, slots, room.size(), nullptr));
  }
  bool empty() const { return waiting_ == 0 && rte_ring_empty(own_ring_) != 0; }

 private:
  struct Buffer {
    rte_ring* ring = nullptr;
    std::array<rte_mbuf*, limits::kHandoffBufferPackets> packets{};
    size_t count = 0;
    std::optional<Instant> refused_since;
  };

  static size_t enqueue(Buffer& buffer);
  void flush_buffers(Instant now);
  void drop(Burst packets, Drop reason);

  Direction direction_;
  Stats& stats_;
  rte_ring* own_ring_;
  std::vector<Buffer> buffers_;  // by lane
  uint64_t waiting_ = 0;         // a bit for each buffer that holds packets
  static_assert(limits::kLanes <= 64);
};

}  // namespace warpseal
