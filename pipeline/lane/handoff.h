// How a packet reaches the lane that owns its SA.
#pragma once

#include <rte_ring.h>

#include "common/dpdk.h"
#include "pipeline/engine/job.h"
#include "pipeline/lane/stats.h"
#include "pipeline/stack/fair_share.h"

namespace warpseal {

// One ring for each lane and direction: any lane puts in, the owner takes out.
class HandoffRings {
 public:
  // A ring has to outlast the same stalls of its lane as a receive queue with so many descriptors.
  static size_t length_for(size_t descriptors) {
    return std::bit_ceil(std::max(descriptors, limits::kMinHandoffRing));
  }
  static size_t buffers_needed(size_t lanes, size_t descriptors) {
    return lanes * kDirections.size() * length_for(lanes > 1 ? descriptors : 0);
  }

  HandoffRings(size_t lanes, size_t descriptors);

  size_t lanes() const { return rings_.size(); }
  rte_ring* of(size_t lane, Direction direction) const { return rings_[lane][direction].get(); }

 private:
  std::vector<ByDirection<DpdkPointer<rte_ring, rte_ring_free>>> rings_;
};

// One lane's use of the rings of one direction. It gathers packets, so that a ring is locked once
// for a burst. It never waits: what a full ring cannot take joins a backlog in which each SA has
// its share, and an SA loses what exceeds that.
class Handoff {
 public:
  using Share = uint16_t;
  // Those of the packets that have no SA.
  enum : Share {
    kNeighbourShare,
    kOwnShare,
    kPeerFragmentShare,
    kStrangerFragmentShare,
    kFirstSaShare
  };

  // An odd number that travels in order with the packets.
  using Message = uintptr_t;

  // Besides those in the rings.
  static constexpr size_t kBuffersNeeded = 2 * limits::kMaxRxBurst + limits::kHandoffBacklog;

  Handoff(const HandoffRings& rings, size_t lane, Direction direction, Stats& stats);

  size_t lanes() const { return buffers_.size(); }

  // For a packet with a Packet::Metadata. `user` is a Share, or the key of the packet's SA, which
  // is read only if the ring is full. False means that the packet was dropped.
  bool pass(rte_mbuf* packet, size_t to_lane, const auto& user) {
    if (usually(add(packet, to_lane, user))) return true;
    stats_.drop(packet, direction_, Drop::kLaneFull);
    return false;
  }
  // Says whether there was room.
  bool send(Message message, size_t to_lane, const auto& user) {
    return add(reinterpret_cast<rte_mbuf*>(message), to_lane, user);
  }
  // How many entries waited for that lane when this one last gave it some.
  size_t ring_depth_of(size_t lane) const { return buffers_[lane].ring_depth; }
  bool is_flushed() const { return waiting_ == 0; }
  void flush() {
    if (waiting_ != 0) flush_buffers();
  }
  void drop_all(Drop reason);

  // The packets before the next message.
  Burst receive(Burst room);
  // Nothing while a packet comes first.
  std::optional<Message> take_message();
  bool empty() const { return is_flushed() && unread_.empty() && rte_ring_empty(own_ring_) != 0; }

 private:
  struct Buffer {
    static constexpr size_t kSize = limits::kMaxRxBurst + limits::kHandoffBacklog;

    rte_ring* ring = nullptr;
    size_t count = 0;
    size_t limit = limits::kMaxRxBurst;  // 0 from when the ring is full until this is empty
    size_t ring_depth = 0;
    size_t in_backlog = 0;  // the last so many packets
    std::array<rte_mbuf*, kSize> packets{};
    std::array<Share, limits::kHandoffBacklog> shares{};  // of those
  };

  static Share share_of(Share share) { return share; }
  static Share share_of(KeySlot key) {
    return kFirstSaShare + static_cast<size_t>(key) % (FairShare::kUsers - kFirstSaShare);
  }
  static bool is_message(const rte_mbuf* entry) {
    return reinterpret_cast<Message>(entry) % 2 != 0;
  }

  bool add(rte_mbuf* entry, size_t to_lane, const auto& user) {
    Buffer& buffer = buffers_[to_lane];
    if (!usually(buffer.count < buffer.limit) && !make_room(buffer, share_of(user))) return false;
    buffer.packets[buffer.count++] = entry;
    waiting_ |= uint64_t{1} << to_lane;
    return true;
  }
  void read_ahead();
  [[gnu::noinline]] bool make_room(Buffer& buffer, Share share);
  void enqueue(Buffer& buffer);
  void remove_first(Buffer& buffer, size_t count);
  void flush_buffers();
  void drop(Burst packets, Drop reason);

  Direction direction_;
  Stats& stats_;
  rte_ring* own_ring_;
  std::vector<rte_mbuf*> dequeued_ = std::vector<rte_mbuf*>(limits::kMaxRxBurst);
  Burst unread_;                 // of those
  std::vector<Buffer> buffers_;  // by lane
  uint64_t waiting_ = 0;         // a bit for each buffer that holds packets
  static_assert(limits::kLanes <= 64);
  std::unique_ptr<FairShare> backlog_ = std::make_unique<FairShare>(limits::kHandoffBacklog);
};

}  // namespace warpseal
