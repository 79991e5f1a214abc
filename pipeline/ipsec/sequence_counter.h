#pragma once

#include <atomic>
#include <cstdint>

#include "common/counter.h"

namespace warpseal {

// Numbers one outbound SA's packets. The IV rises in step with the sequence number, so one
// reservation on disk covers both. The SA's lane takes numbers; the supervisor grants them.
class SequenceCounter {
 public:
  explicit SequenceCounter(bool esn) : max_(esn ? UINT64_MAX : UINT32_MAX) {}

  // Before any packet: the next one gets the successors of both.
  void resume_after(uint64_t sequence, uint64_t iv) {
    last_.set(resumed_after_ = sequence);
    granted_.store(sequence, std::memory_order_relaxed);
    iv_offset_ = iv - sequence;
  }

  // Only once a restart is certain to resume above `sequence` and its IV.
  void grant_up_to(uint64_t sequence) { granted_.store(sequence, std::memory_order_release); }

  bool can_take() const { return last() < granted(); }
  // Returns the last of them.
  uint64_t take(size_t count = 1) {
    const uint64_t next = last() + count;
    last_.set(next);
    return next;
  }

  // RFC 4303 section 3.3.3: the number never wraps.
  bool is_exhausted() const { return last() >= max_; }
  uint64_t last() const { return last_.value(); }
  uint64_t taken() const { return last() - resumed_after_; }
  uint64_t granted() const { return granted_.load(std::memory_order_acquire); }
  uint64_t max() const { return max_; }
  uint64_t iv_of(uint64_t sequence) const { return sequence + iv_offset_; }

 private:
  Counter last_;
  std::atomic<uint64_t> granted_{0};
  uint64_t iv_offset_ = 0;
  uint64_t resumed_after_ = 0;
  uint64_t max_;
};

}  // namespace warpseal
