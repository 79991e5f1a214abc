#pragma once

#include "tools/bench/options.h"

namespace warpseal::bench {

// What one source sends to the tunnels of one lane.
struct SourceStream {
  size_t group;   // those tunnels, and their sink
  size_t queue;   // where it arrives
  size_t thread;  // an index into traffic_cores
  bool is_paced;  // whether it also sends under --load, where it must not delay a sink
};

struct CorePlan {
  std::vector<unsigned> lane_cores;
  std::vector<unsigned> traffic_cores;  // for sources and sinks
  size_t groups;
  size_t threads;  // of the traffic cores, those that run in a timed stretch
  std::vector<SourceStream> streams;
  bool shares_cores;  // too few to keep lanes and traffic apart

  size_t sink_thread(size_t group) const { return group % threads; }
};

CorePlan plan_cores(const GatewayOptions& options);

}  // namespace warpseal::bench
