#include "tools/bench/core_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "common/cores.h"

namespace warpseal::bench {
namespace {

// One core cannot write packets as fast as one lane takes them.
constexpr size_t kMostSourcesPerLane = 4;

unsigned first_sibling(unsigned core) {
  std::ifstream siblings(
      fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", core));
  unsigned first = 0;
  return siblings >> first ? first : core;
}

}  // namespace

CorePlan plan_cores(const GatewayOptions& options) {
  // Whole cores first, and their second hardware threads last; those of the lanes' cores very last.
  std::vector<unsigned> cores = allowed_cores();
  const auto seconds = std::stable_partition(
      cores.begin(), cores.end(), [](unsigned core) { return first_sibling(core) == core; });
  std::reverse(seconds, cores.end());

  CorePlan plan{{}, {}, 1, cores.size() <= options.lanes + options.cipher_workers};
  for (size_t i = 0; i < options.lanes; ++i) plan.lane_cores.push_back(cores[i % cores.size()]);
  const size_t first_free = std::min(options.lanes + options.cipher_workers, cores.size() - 1);
  plan.traffic_cores.assign(cores.begin() + static_cast<ptrdiff_t>(first_free), cores.end());
  const size_t per_lane = plan.traffic_cores.size() / std::min(options.lanes, options.tunnels);
  if (options.encrypt && per_lane > 2)
    plan.sources_per_lane = std::min(per_lane - 1, kMostSourcesPerLane);
  return plan;
}

}  // namespace warpseal::bench
