#pragma once

#include <rte_pause.h>

#include <atomic>
#include <mutex>
#include <span>
#include <vector>

namespace warpseal::bench::rfc2544 {

// The server's end of a memif ring. In both directions the client offers slots by moving the head,
// and the server returns them by moving the tail. Any number of threads work on slots at once.
class MemifRing {
 public:
  struct Header {
    static constexpr uint32_t kCookie = 0x3e31f20;
    static constexpr uint16_t kNoInterrupts = 1;

    alignas(64) uint32_t cookie;
    uint16_t flags;
    std::atomic<uint16_t> head;
    alignas(64) std::atomic<uint16_t> tail;
  };
  struct Slot {
    static constexpr uint16_t kHasNext = 1;

    uint16_t flags;
    uint16_t region;
    uint32_t length;
    uint32_t offset;
    uint32_t metadata;
  };
  struct Claim {
    uint16_t first = 0;
    uint16_t count = 0;
  };

  static size_t bytes_for(size_t slots) { return sizeof(Header) + slots * sizeof(Slot); }

  // The slots follow the header, and their number is a power of two.
  MemifRing(Header& header, size_t slots)
      : header_(header), slots_(reinterpret_cast<Slot*>(&header + 1), slots), finished_(slots) {}

  Slot& operator[](size_t place) const { return slots_[index_of(place)]; }

  // Takes up to `most` slots, and calls `in_order` with their number before any later claim.
  template <class InOrder>
  Claim claim(size_t most, const InOrder& in_order) {
    if (offered() == 0) return {};
    const std::lock_guard lock(claim_lock_);
    const Claim claim{claimed_.load(std::memory_order_relaxed),
                      static_cast<uint16_t>(std::min(most, offered()))};
    claimed_.store(claim.first + claim.count, std::memory_order_relaxed);
    in_order(claim.count);
    return claim;
  }

  // The tail passes a claim once all earlier ones are finished. No thread waits for those.
  void finish(Claim claim) {
    if (claim.count == 0) return;
    const std::lock_guard lock(finish_lock_);
    finished_[index_of(claim.first)] = claim.count;
    while (const uint16_t count = std::exchange(finished_[index_of(tail_)], 0)) tail_ += count;
    header_.tail.store(tail_, std::memory_order_release);
  }

 private:
  // A thread that slept here would miss its packets' times.
  class SpinLock {
   public:
    void lock() {
      while (is_held_.test_and_set(std::memory_order_acquire)) {
        while (is_held_.test(std::memory_order_relaxed)) rte_pause();
      }
    }
    void unlock() { is_held_.clear(std::memory_order_release); }

   private:
    std::atomic_flag is_held_;
  };

  size_t index_of(size_t place) const { return place & (slots_.size() - 1); }
  size_t offered() const {
    return static_cast<uint16_t>(header_.head.load(std::memory_order_acquire) -
                                 claimed_.load(std::memory_order_relaxed));
  }

  Header& header_;
  std::span<Slot> slots_;
  std::vector<uint16_t> finished_;  // the length of each claim that waits for an earlier one
  alignas(64) SpinLock claim_lock_;
  std::atomic<uint16_t> claimed_{0};
  alignas(64) SpinLock finish_lock_;
  uint16_t tail_ = 0;
};

}  // namespace warpseal::bench::rfc2544
