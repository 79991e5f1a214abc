#include "tools/bench/core_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "common/cores.h"

namespace warpseal::bench {
namespace {

// One core cannot write packets as fast as one lane takes them.
constexpr size_t kMaxWritersPerLane = 7;

unsigned first_sibling(unsigned core) {
  std::ifstream siblings(
      fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", core));
  unsigned first = 0;
  return siblings >> first ? first : core;
}

// ESP is numbered beforehand, so a group has one stream of it. Plaintext comes from the sink's
// thread, which has the buffers at hand, and from each thread that has no sink.
void plan_streams(const GatewayOptions& options, CorePlan& plan) {
  const bool has_spare_threads = plan.threads > plan.groups;
  const auto add = [&](size_t group, size_t thread, bool is_paced) {
    const size_t others = std::max<size_t>(options.lanes - 1, 1);
    const size_t astray = options.wrong_queue ? 1 + thread % others : 0;
    plan.streams.push_back({group, (group + astray) % options.lanes, thread, is_paced});
  };
  for (size_t group = 0; group < plan.groups; ++group) {
    if (options.encrypt) {
      add(group, plan.sink_thread(group), !has_spare_threads);
      for (size_t thread = plan.groups; thread < plan.threads; ++thread) add(group, thread, true);
    } else if (has_spare_threads) {
      add(group, plan.groups + group % (plan.threads - plan.groups), true);
    } else {
      add(group, plan.sink_thread(group), true);
    }
  }
}

}  // namespace

CorePlan plan_cores(const GatewayOptions& options) {
  // Whole cores first, and their second hardware threads last; those of the lanes' cores very last.
  std::vector<unsigned> cores = allowed_cores();
  const auto seconds = std::stable_partition(
      cores.begin(), cores.end(), [](unsigned core) { return first_sibling(core) == core; });
  std::reverse(seconds, cores.end());

  CorePlan plan{};
  plan.shares_cores = cores.size() <= options.lanes + options.cipher_workers;
  for (size_t i = 0; i < options.lanes; ++i) plan.lane_cores.push_back(cores[i % cores.size()]);
  const size_t first_free = std::min(options.lanes + options.cipher_workers, cores.size() - 1);
  plan.traffic_cores.assign(cores.begin() + static_cast<ptrdiff_t>(first_free), cores.end());
  plan.groups = std::min(options.lanes, options.tunnels);
  // Prepared ESP needs a thread of its own only to leave on time.
  const size_t per_group = options.encrypt ? kMaxWritersPerLane : options.load ? 2 : 1;
  plan.threads = std::min(plan.traffic_cores.size(), plan.groups * per_group);
  plan_streams(options, plan);
  return plan;
}

}  // namespace warpseal::bench
