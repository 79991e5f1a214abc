#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "common/time.h"

namespace warpseal::bench::rfc2544 {

// Counts one direction's frames for all threads, and times some. It takes the nth frame to arrive
// for the nth that was sent, which also works for frames that arrive encrypted. That is exact for
// one flow without loss. Where flows overtake each other, it keeps the mean but narrows the spread.
class Stopwatch {
 public:
  explicit Stopwatch(uint64_t frames)
      : stride_((frames / kMaxTimed) | 1),
        sent_(frames / stride_ + 1),
        received_(frames / stride_ + 1) {}

  void note_sent(size_t count, Instant now) { note(sent_, count, now); }
  void note_received(size_t count, Instant now) { note(received_, count, now); }
  uint64_t sent() const { return sent_.total; }
  uint64_t received() const { return received_.total; }

  // Once the threads have ended.
  void add_latencies_to(std::vector<Duration>& all) const {
    const uint64_t both = std::min(sent(), received());
    for (size_t i = 0; i < sent_.times.size() && i * stride_ < both; ++i) {
      all.push_back(std::max(received_.times[i] - sent_.times[i], Duration::zero()));
    }
  }

 private:
  static constexpr uint64_t kMaxTimed = 100'000;

  struct End {
    explicit End(size_t timed) : times(timed) {}

    std::vector<Instant> times;
    alignas(64) std::atomic<uint64_t> total{0};
  };

  void note(End& end, size_t count, Instant now) const {
    const uint64_t first = end.total.fetch_add(count, std::memory_order_relaxed);
    for (uint64_t i = (first + stride_ - 1) / stride_;
         i < end.times.size() && i * stride_ < first + count; ++i) {
      end.times[i] = now;
    }
  }

  uint64_t stride_;  // odd, so that it meets every place in a burst
  End sent_;
  End received_;
};

}  // namespace warpseal::bench::rfc2544
