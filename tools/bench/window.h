#pragma once

#include <atomic>

#include "pipeline/lane/lane.h"
#include "tools/bench/workload.h"

namespace warpseal::bench {

// Bounds one group's packets in flight. A lane leaves packets in the port's queue only while its
// own engine is busy. It drops what another lane, a key worker or the sink cannot take, so sources
// that keep their queues full have to wait for those.
class Window {
 public:
  // Of the port that the sinks empty. It holds more than a lane and its engine do.
  static constexpr size_t kOutputRingPackets = 16384;

  // `lane` has the group's SAs.
  Window(const Workload& workload, const Lane& lane, size_t groups) : lane_(lane) {
    const GatewayOptions& options = workload.options();
    const bool has_epochs = workload.tunnel(0).suite->has_epochs();
    const size_t before_engine =
        has_epochs ? limits::kPendingPerSa : limits::kHandoffRingPackets - 1;
    direction_ = options.encrypt ? Direction::kOutbound : Direction::kInbound;
    before_sink_ = (kOutputRingPackets - 1) / workload.fragments();
    if (!options.encrypt && workload.fragments() > 1) {
      // One lane reassembles for all groups, so no lane's counters tell of just this one.
      if (options.lanes > 1 || has_epochs) {
        before_sink_ = std::max(limits::kBurst, before_engine / workload.fragments() / groups);
      }
    } else if (options.wrong_queue || has_epochs) {
      prepared_ = options.wrong_queue ? &lane.activity().from_handoff : &lane.activity().from_ports;
      before_engine_ = before_engine;
    }
  }

  // For the sources, on any threads: whether so many more packets may be offered.
  bool reserve(size_t packets) {
    uint64_t offered = offered_.load(std::memory_order_relaxed);
    do {
      if (offered + packets > end_.load(std::memory_order_relaxed) &&
          !advance_to(offered + packets)) {
        return false;
      }
    } while (
        !offered_.compare_exchange_weak(offered, offered + packets, std::memory_order_relaxed));
    return true;
  }
  // These two are for the sink.
  void note_arrivals(uint64_t total) { arrived_.store(total, std::memory_order_relaxed); }
  // Once packets have been lost, it would never open again.
  void give_up() { has_given_up_ = true; }

 private:
  bool advance_to(uint64_t wanted) {
    uint64_t end = arrived_.load(std::memory_order_relaxed) + before_sink_;
    if (prepared_ != nullptr) {
      const uint64_t prepared = prepared_->value();
      std::atomic_signal_fence(std::memory_order_acquire);  // a packet is pending before it counts
      end = std::min(end, prepared + before_engine_ - lane_.stats().pending[direction_].value());
    }
    if (end < wanted) return has_given_up_;
    end_.store(end, std::memory_order_relaxed);
    return true;
  }

  const Lane& lane_;
  Direction direction_;
  const Counter* prepared_ = nullptr;
  size_t before_engine_ = 0;
  size_t before_sink_;
  std::atomic<bool> has_given_up_{false};
  alignas(64) std::atomic<uint64_t> offered_{0};
  std::atomic<uint64_t> end_{0};
  alignas(64) std::atomic<uint64_t> arrived_{0};
};

}  // namespace warpseal::bench
