#pragma once

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <atomic>

#include "daemon/gateway.h"

namespace warpseal {

// The gateway's counters as Prometheus families (docs/metrics.md). A scrape reads what the lanes
// have written and takes no lock.
class Metrics final : public prometheus::Collectable {
 public:
  Metrics(const Gateway& gateway, Instant now) : gateway_(gateway), sampled_at_(now) {}

  // Updates the throughput gauges once a second. One thread calls it.
  void tick(Instant now);

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  const Gateway& gateway_;
  Instant sampled_at_;
  BySide<uint64_t> sampled_bytes_{};
  BySide<std::atomic<double>> gbps_{};
};

}  // namespace warpseal
