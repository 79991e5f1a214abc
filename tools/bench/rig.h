#pragma once

#include <deque>

#include "daemon/gateway/gateway.h"
#include "tools/bench/sink.h"

namespace warpseal::bench {

struct Measurement {
  Totals arrived;
  uint64_t offered = 0;
  uint64_t through_gpu = 0;
  uint64_t key_stalls = 0;
  double key_seconds = 0;
  double seconds = 0;

  void add(const Measurement& other);
  double packets_per_second() const { return static_cast<double>(arrived.packets) / seconds; }
};

// Sources and sinks around a running gateway.
class Rig {
 public:
  Rig(Gateway& gateway, const Workload& workload, const CorePlan& plan,
      const std::array<RingPort, 2>& ports, size_t prepared_packets);

  // Times stretches until they add up to `seconds`.
  Measurement measure(double seconds, std::optional<double> packets_per_second);

  // What the supervisor's thread does between ticks, until the time given.
  std::function<void(Instant)> between_ticks;

 private:
  Measurement totals() const;
  template <class Work>
  void on_traffic_cores(size_t threads, const Work& work);
  void prepare(size_t packets);
  double run_stretch(double seconds, std::optional<double> interval);
  void begin(Stretch& stretch, double seconds);
  void drive(const Stretch& stretch, size_t thread);

  Gateway& gateway_;
  const Workload& workload_;
  const CorePlan& plan_;
  size_t prepared_packets_;
  std::deque<Window> windows_;  // by group
  std::deque<Source> sources_;  // by stream
  std::deque<Sink> sinks_;      // by group
};

}  // namespace warpseal::bench
