#pragma once

#include <algorithm>

#include "common/limits.h"
#include "common/time.h"

namespace warpseal {

struct SchedulerSettings {
  size_t depth;  // batches in the ring
  size_t batch_packets;
  size_t batch_bytes;
  Duration flush_time;
  Duration max_latency = limits::kMaxLatency;
};

// How long a batch may fill, how large it may grow, and how many packets may be with the engine,
// from how long the last batches took.
class BatchPacer {
 public:
  explicit BatchPacer(const SchedulerSettings& settings)
      : max_batch_(settings.batch_packets),
        max_window_(settings.depth * settings.batch_packets),
        min_window_(std::min(max_window_, min_window_for(settings.max_latency))),
        batches_wanted_(static_cast<int64_t>(settings.depth / 2)),
        max_latency_(settings.max_latency),
        max_fill_time_(std::min(settings.flush_time, settings.max_latency / 4)),
        window_(max_window_),
        run_time_(max_fill_time_ * batches_wanted_) {}

  // As short as leaves half the ring free, so that batches grow with the rate of arrivals.
  Duration fill_time() const {
    return std::min(std::max(run_time_ / batches_wanted_, kMinFillTime), max_fill_time_);
  }
  size_t window() const { return window_; }
  size_t batch_packets() const {
    if (window_ == max_window_) return max_batch_;
    return std::min(max_batch_, std::max(window_ / 4, limits::kBurst));
  }

  void note_batch(size_t packets, Instant opened, Instant started, Instant now) {
    run_time_ += (now - started - run_time_) / 4;
    if (now - opened <= max_latency_) {
      window_ = std::min(window_ + packets / 8 + 1, max_window_);
    } else if (opened > shrunk_at_) {  // or it says nothing about the smaller window
      window_ = std::max(window_ * 3 / 4, min_window_);
      shrunk_at_ = now;
    }
  }

 private:
  // Below this, what a batch costs the lane outweighs the wait that it saves.
  static constexpr Duration kMinFillTime = std::chrono::microseconds(4);

  // Where one batch alone takes longer than the limit, a smaller window only costs throughput. So
  // there is always room for a packet a microsecond.
  static size_t min_window_for(Duration max_latency) {
    return std::max<size_t>(2 * limits::kBurst, max_latency / std::chrono::microseconds(1));
  }

  size_t max_batch_;
  size_t max_window_;
  size_t min_window_;
  int64_t batches_wanted_;
  Duration max_latency_;
  Duration max_fill_time_;
  size_t window_;
  Duration run_time_;  // a moving mean
  Instant shrunk_at_ = Instant::min();
};

}  // namespace warpseal
