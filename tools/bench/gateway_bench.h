#pragma once

#include "common/time.h"
#include "pipeline/io/eal.h"
#include "tools/bench/options.h"
#include "tools/bench/report.h"

namespace warpseal::bench {

// It starts DPDK, so a process has one.
class GatewayBench {
 public:
  // With room for any of these.
  explicit GatewayBench(std::span<const GatewayOptions> cases);

  GatewayReport run(const GatewayOptions& options);

 private:
  void measure_link(const GatewayOptions& options, GatewayReport& report);

  Eal eal_;
  std::optional<LinkCeiling> ceiling_;
  std::optional<double> link_from_memory_;
  std::vector<uint16_t> ceiling_sizes_;
  Instant ceiling_good_until_;
};

}  // namespace warpseal::bench
