#pragma once

#include "tools/bench/options.h"

namespace warpseal::bench {

struct CorePlan {
  std::vector<unsigned> lane_cores;
  std::vector<unsigned> traffic_cores;  // for sources and sinks
  size_t sources_per_lane;
  bool shares_cores;  // too few to keep lanes and traffic apart
};

CorePlan plan_cores(const GatewayOptions& options);

}  // namespace warpseal::bench
