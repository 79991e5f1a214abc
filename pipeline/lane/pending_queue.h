#pragma once

#include <algorithm>
#include <vector>

#include "common/limits.h"
#include "pipeline/ipsec/sa.h"
#include "pipeline/lane/stats.h"

namespace warpseal {

// One lane's packets, of one direction, whose epoch's tables are not built yet. Each SA has its
// own queue, so that it keeps its order and holds up no other.
class PendingQueue {
 public:
  // What is known of an inbound packet's ICV.
  enum class Proof : uint8_t { kNone, kAsked, kAuthentic, kForged, kUnanswered };

  struct Seat {
    rte_mbuf* packet;
    uint16_t next;
    Proof proof;
  };

  PendingQueue(Side side, Stats& stats);

  bool empty() const { return waiting_.empty(); }
  bool holds(const Sa& sa) const { return !empty() && sa.first_waiting != kNoSeat; }
  bool holds_retired() const {
    return std::ranges::any_of(waiting_, [](const Sa* sa) { return sa->is_retired.load(); });
  }
  size_t room() const { return free_.size(); }

  // Returns the packet's seat.
  uint16_t hold(Sa& sa, rte_mbuf* packet);
  const Seat& operator[](uint16_t seat) const { return seats_[seat]; }

  // Proofs are given in the order in which they were asked for. Returns the seat's packet.
  rte_mbuf* ask_for_proof(uint16_t seat) {
    asked_[asked_count_++ % asked_.size()] = seat;
    seats_[seat].proof = Proof::kAsked;
    return seats_[seat].packet;
  }
  void give_proof(Proof proof) { seats_[asked_[given_count_++ % asked_.size()]].proof = proof; }

  // Offers each SA's packets, oldest first, until take(sa, seat) leaves one. Says whether
  // it took any.
  template <class Take>
  bool drain(const Take& take) {
    const size_t free_before = free_.size();
    std::erase_if(waiting_, [&](Sa* sa) {
      uint16_t& first = sa->first_waiting;
      for (; first != kNoSeat && take(*sa, first); first = seats_[first].next) {
        free_.push_back(first);
      }
      return first == kNoSeat;
    });
    publish_count();
    return free_.size() != free_before;
  }

  void drop_all(Drop reason);

 private:
  static constexpr uint16_t kNoSeat = Sa::kNoSeat;
  static_assert(limits::kPendingPackets < kNoSeat);

  void publish_count() { stats_.sides[side_].waiting_for_keys.set(seats_.size() - free_.size()); }

  Side side_;
  Stats& stats_;
  std::vector<Seat> seats_;
  std::vector<uint16_t> free_;
  std::vector<Sa*> waiting_;  // those whose queues are not empty
  std::array<uint16_t, limits::kPendingPackets> asked_{};
  size_t asked_count_ = 0;
  size_t given_count_ = 0;
};

}  // namespace warpseal
