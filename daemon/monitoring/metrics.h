#pragma once

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <atomic>

#include "daemon/gateway/control_counters.h"
#include "daemon/gateway/gateway.h"
#include "daemon/monitoring/gpu_sensors.h"

namespace warpseal {

// The gateway's counters as Prometheus families (docs/metrics.md). A scrape reads what the lanes
// have written and never holds one up.
class Metrics final : public prometheus::Collectable {
 public:
  Metrics(Gateway& gateway, const ControlCounters& control, Instant now,
          std::unique_ptr<GpuSensors> gpus = nullptr)
      : gateway_(gateway), control_(control), gpus_(std::move(gpus)), sampled_at_(now) {}

  // Updates the throughput gauges once a second. One thread calls it.
  void tick(Instant now);

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  Gateway& gateway_;
  const ControlCounters& control_;
  std::unique_ptr<GpuSensors> gpus_;
  Instant sampled_at_;
  ByDirection<uint64_t> sampled_bytes_{};
  ByDirection<std::atomic<double>> gbps_{};
};

}  // namespace warpseal
