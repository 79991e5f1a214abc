#pragma once

#include <atomic>
#include <optional>
#include <vector>

namespace warpseal {

// Values from one thread to one other, neither of whom ever waits.
template <class Value>
class BoundedQueue {
 public:
  explicit BoundedQueue(size_t capacity) : cells_(capacity) {}

  size_t room() const {
    return cells_.size() -
           (posted_.load(std::memory_order_relaxed) - taken_.load(std::memory_order_acquire));
  }
  bool empty() const { return room() == cells_.size(); }
  bool post(const Value& value) {
    if (room() == 0) return false;
    const uint64_t place = posted_.load(std::memory_order_relaxed);
    cells_[place % cells_.size()] = value;
    posted_.store(place + 1, std::memory_order_release);
    return true;
  }

  // Takes all that was posted before the call.
  template <class Take>
  void drain(const Take& take) {
    const uint64_t end = posted_.load(std::memory_order_acquire);
    for (uint64_t place = taken_.load(std::memory_order_relaxed); place != end;) {
      take(cells_[place % cells_.size()]);
      taken_.store(++place, std::memory_order_release);
    }
  }

 private:
  std::vector<Value> cells_;
  alignas(64) std::atomic<uint64_t> posted_{0};
  alignas(64) std::atomic<uint64_t> taken_{0};
};

}  // namespace warpseal
