// Statistics that one thread writes and any thread reads, at the cost of plain stores.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace warpseal {

class Counter {
 public:
  void add(uint64_t amount = 1) { set(value() + amount); }
  void set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_{0};
};

// Bucket i counts values up to Unit * 2^i; the last one has no upper bound.
template <uint64_t Unit, size_t Buckets>
struct DoublingHistogram {
  static constexpr size_t kBuckets = Buckets;
  static constexpr uint64_t upper_bound(size_t bucket) { return Unit << bucket; }

  void observe(uint64_t value) {
    const size_t bucket = value == 0 ? 0 : std::bit_width((value - 1) / Unit);
    counts[std::min(bucket, Buckets - 1)].add();
    sum.add(value);
  }

  std::array<Counter, Buckets> counts;
  Counter sum;
};

}  // namespace warpseal
