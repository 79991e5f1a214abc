#pragma once

#include <atomic>
#include <bit>
#include <optional>
#include <vector>

namespace warpseal {

// A queue of pointers from one thread to any number of others, none of whom ever waits. The sender
// knows how many can be in it at once. DPDK's rings would do, but they need DPDK started, and
// ThreadSanitizer cannot see their barriers.
template <class Pointer>
class Mailbox {
 public:
  explicit Mailbox(size_t most) : cells_(std::bit_ceil(most)) {}

  void post(Pointer item) {
    const uint64_t place = posted_.load(std::memory_order_relaxed);
    cells_[place & (cells_.size() - 1)].store(item, std::memory_order_relaxed);
    posted_.store(place + 1, std::memory_order_release);
  }

  std::optional<Pointer> take() {
    uint64_t place = taken_.load(std::memory_order_acquire);
    while (place < posted_.load(std::memory_order_acquire)) {
      const Pointer item = cells_[place & (cells_.size() - 1)].load(std::memory_order_relaxed);
      if (taken_.compare_exchange_weak(place, place + 1, std::memory_order_acq_rel)) return item;
    }
    return std::nullopt;
  }

 private:
  std::vector<std::atomic<Pointer>> cells_;
  alignas(64) std::atomic<uint64_t> posted_{0};
  alignas(64) std::atomic<uint64_t> taken_{0};
};

}  // namespace warpseal
