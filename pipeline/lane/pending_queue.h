#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "common/limits.h"
#include "pipeline/ipsec/sa.h"
#include "pipeline/lane/stats.h"

namespace warpseal {

// One lane's packets, of one direction, whose epoch's tables are not built yet, or that have been
// fragmented before encryption. Each SA has its own queue, so that it keeps its order and holds up
// no other. An SA may have three times as many slots as are free, so it leaves some for the others.
class PendingQueue {
 public:
  // What is known of an inbound packet's ICV.
  enum class Proof : uint8_t { kNone, kAsked, kAuthentic, kForged, kUnanswered };

  struct Slot {
    rte_mbuf* packet;
    uint16_t next;
    uint16_t number;  // it rises by one along an SA's queue
    Proof proof;
  };

  PendingQueue(Direction direction, Stats& stats);

  bool empty() const { return waiting_.empty(); }
  size_t size() const { return slots_.size() - free_.size(); }
  bool holds(const Sa& sa) const { return !empty() && sa.first_pending != kNone; }
  bool holds_retired() const {
    return std::ranges::any_of(waiting_, [](const Sa* sa) { return sa->is_retired.load(); });
  }

  // Returns the packet's slot, or drops the packet.
  std::optional<uint16_t> hold(Sa& sa, rte_mbuf* packet);
  const Slot& operator[](uint16_t slot) const { return slots_[slot]; }

  // Proofs are given in the order in which they were asked for. Returns the slot's packet.
  rte_mbuf* ask_for_proof(uint16_t slot) {
    asked_[asked_count_++ % asked_.size()] = slot;
    slots_[slot].proof = Proof::kAsked;
    return slots_[slot].packet;
  }
  void give_proof(Proof proof) { slots_[asked_[given_count_++ % asked_.size()]].proof = proof; }

  // Offers each SA's packets, oldest first, until take(sa, slot) leaves one. Says whether
  // it took any.
  template <class Take>
  bool drain(const Take& take) {
    const size_t free_before = free_.size();
    std::erase_if(waiting_, [&](Sa* sa) {
      uint16_t& first = sa->first_pending;
      for (; first != kNone && take(*sa, first); first = slots_[first].next) {
        free_.push_back(first);
      }
      return first == kNone;
    });
    publish_count();
    return free_.size() != free_before;
  }

  void drop_all(Drop reason);

 private:
  static constexpr uint16_t kNone = Sa::kNonePending;
  static_assert(limits::kPendingPackets < kNone);

  void publish_count() { stats_.pending[direction_].set(size()); }

  Direction direction_;
  Stats& stats_;
  std::vector<Slot> slots_;
  std::vector<uint16_t> free_;
  std::vector<Sa*> waiting_;  // those whose queues are not empty
  std::array<uint16_t, limits::kPendingPackets> asked_{};
  size_t asked_count_ = 0;
  size_t given_count_ = 0;
};

}  // namespace warpseal
