#pragma once

#include <deque>

#include "daemon/gateway/gateway.h"
#include "tools/bench/bench_port.h"
#include "tools/bench/core_plan.h"
#include "tools/bench/source.h"

namespace warpseal::bench {

// Sources and sinks around a running gateway. Every traffic thread serves all of them.
class Rig {
 public:
  static size_t transmit_descriptors(const GatewayOptions& options);
  // From the gateway's pool, besides those for prepared ESP.
  static size_t buffers_needed(const std::deque<Workload>& workloads, const CorePlan& plan);

  // It has a workload for each direction.
  Rig(Gateway& gateway, const std::deque<Workload>& workloads, const CorePlan& plan,
      std::array<BenchPort, 2>& ports, size_t prepared_frames);

  // Times stretches until they add up to `seconds`. The directions get equal shares of a set rate.
  Measurement measure(double seconds, std::optional<double> packets_per_second);
  // One stretch, which ends early once a packet is lost.
  Measurement run_trial(double seconds, double packets_per_second);

  // What the supervisor's thread does between ticks, until the time given.
  std::function<void(Instant)> between_ticks;

 private:
  struct Progress {
    bool are_sources_done = true;
    bool has_missed = false;
    uint64_t enqueued = 0;
    uint64_t arrived = 0;
  };

  template <class Work, class Watch>
  void on_traffic_cores(size_t threads, const Work& work, const Watch& watch);
  Measurement run_stretch(double seconds, std::optional<double> packets_per_second,
                          bool ends_at_loss);
  void offer_and_collect(Stretch& stretch, bool ends_at_loss);
  void begin(Stretch& stretch);
  void drive(const Stretch& stretch, size_t thread);
  Progress progress() const;
  Measurement gateway_totals() const;
  Losses gateway_losses() const;
  uint64_t gateway_drops() const;

  Gateway& gateway_;
  const GatewayOptions& options_;
  const CorePlan& plan_;
  bool has_fragments_;
  LaneLimits lane_limits_;
  std::deque<Sink> sinks_;
  std::deque<Source> sources_;
  std::deque<Peer> peers_;  // by thread, where the CPU engine seals ESP
  std::atomic<bool> must_stop_{false};
};

}  // namespace warpseal::bench
