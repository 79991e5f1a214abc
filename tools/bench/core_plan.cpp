#include "tools/bench/core_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "common/cores.h"

namespace warpseal::bench {
namespace {

// One core cannot write packets as fast as one lane takes them.
constexpr size_t kMaxWritersPerLane = 7;
// For one GPU's link, in both directions.
constexpr size_t kMaxNeededThreads = 10;

unsigned first_sibling(unsigned core) {
  std::ifstream siblings(
      fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", core));
  unsigned first = 0;
  return siblings >> first ? first : core;
}

size_t threads_for(const GatewayOptions& options, size_t cores) {
  // The supervisor and the key workers should not have to stop a thread that holds up a queue.
  if (cores > kMaxNeededThreads || (options.installs && cores > 1)) --cores;
  if (options.prepares_esp()) {
    // It needs more threads only to leave on time, or where several lanes fill one queue.
    const bool needs_more = options.load || options.lanes > options.groups();
    return std::min(cores, options.lanes * (needs_more ? 2 : 1));
  }
  return std::min(cores, std::max({options.groups() * kMaxWritersPerLane, 2 * options.lanes,
                                   options.decrypt ? kMaxNeededThreads : 0}));
}

}  // namespace

CorePlan plan_cores(const GatewayOptions& options) {
  // Whole cores first, and their second hardware threads last; those of the lanes' cores very last.
  std::vector<unsigned> cores = allowed_cores();
  const auto seconds = std::stable_partition(
      cores.begin(), cores.end(), [](unsigned core) { return first_sibling(core) == core; });
  std::reverse(seconds, cores.end());

  CorePlan plan{};
  for (size_t i = 0; i < options.lanes; ++i) plan.lane_cores.push_back(cores[i % cores.size()]);
  const size_t first_free = std::min(options.lanes + options.cipher_workers, cores.size() - 1);
  plan.traffic_cores.assign(cores.begin() + static_cast<ptrdiff_t>(first_free), cores.end());
  plan.threads = options.tester_threads.value_or(threads_for(options, plan.traffic_cores.size()));
  plan.shares_cores = cores.size() < options.lanes + options.cipher_workers + plan.threads;
  return plan;
}

}  // namespace warpseal::bench
