#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "common/time.h"

namespace warpseal::bench {

// A histogram that is exact to 0.4%. A list would stall its sink each time that it grew.
class Latencies {
 public:
  static constexpr size_t kBuckets = 4096;

  // Never 0.
  static uint16_t bucket_of(Duration latency) {
    const auto nanoseconds =
        static_cast<uint64_t>(std::max<int64_t>(std::chrono::nanoseconds(latency).count(), 1));
    const int shift = std::max<int>(std::bit_width(nanoseconds), kBits + 1) - (kBits + 1);
    return std::min((uint64_t(shift) << kBits) + (nanoseconds >> shift), kBuckets - 1);
  }

  void count(uint16_t bucket) { ++counts_[bucket]; }
  void add(const Latencies& other) {
    for (size_t i = 0; i < kBuckets; ++i) counts_[i] += other.counts_[i];
  }

  // 0 if it is empty.
  double percentile_us(double fraction) const {
    const uint64_t total = std::accumulate(counts_.begin(), counts_.end(), uint64_t{0});
    if (total == 0) return 0;
    const auto rank = static_cast<uint64_t>(fraction * static_cast<double>(total - 1));
    size_t bucket = 0;
    for (uint64_t seen = counts_[0]; seen <= rank;) seen += counts_[++bucket];
    const size_t shift = std::max<size_t>(bucket >> kBits, 1) - 1;
    return (static_cast<double>(bucket - (shift << kBits)) + 0.5) *
           static_cast<double>(uint64_t{1} << shift) / 1e3;
  }

 private:
  static constexpr int kBits = 7;  // that count, after the leading one

  std::vector<uint64_t> counts_ = std::vector<uint64_t>(kBuckets);
};

}  // namespace warpseal::bench
