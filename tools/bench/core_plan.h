#pragma once

#include "tools/bench/options.h"

namespace warpseal::bench {

struct CorePlan {
  std::vector<unsigned> lane_cores;
  std::vector<unsigned> traffic_cores;  // for sources and sinks
  size_t threads;                       // on those, in a timed stretch
  bool shares_cores;                    // too few to give each lane and thread its own
};

CorePlan plan_cores(const GatewayOptions& options);

}  // namespace warpseal::bench
