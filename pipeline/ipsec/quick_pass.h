#pragma once

#include <atomic>
#include <cstdint>

namespace warpseal {

// How many bytes an SA may have carried before a packet has to take the general path, which checks
// its limits and sequence numbers and looks for changes. So the quick path has one test for all.
class QuickPass {
 public:
  using State = int64_t;  // negative while withdrawn, and different each time

  bool covers(uint64_t bytes) const {
    return static_cast<State>(bytes) <= state_.load(std::memory_order_relaxed);
  }

  // The SA's lane: look(), check everything, then extend(), which does nothing if the pass has been
  // withdrawn meanwhile.
  State look() const { return state_.load(std::memory_order_acquire); }
  void extend(State seen, uint64_t bytes) {
    state_.compare_exchange_strong(seen, static_cast<State>(bytes), std::memory_order_relaxed);
  }

  // The supervisor, after a change.
  void withdraw() {
    static std::atomic<State> withdrawals{1};
    state_.store(-++withdrawals, std::memory_order_release);
  }

 private:
  std::atomic<State> state_{-1};
};

}  // namespace warpseal
