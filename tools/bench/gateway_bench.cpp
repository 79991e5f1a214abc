#include "tools/bench/gateway_bench.h"

#include "daemon/gateway/setup.h"
#include "daemon/gateway/tunnel_specs.h"
#include "tools/bench/installer.h"
#include "tools/bench/rig.h"
#include "tools/testbed/scratch_folder.h"

namespace warpseal::bench {
namespace {

constexpr size_t kRingPackets = 2048;
constexpr size_t kPreparedBytes = size_t{512} << 20;
constexpr double kWarmUpSeconds = 0.1;
constexpr std::chrono::seconds kCeilingLifetime{5};

// Each run has keys of its own, so there are no earlier IVs to wait out.
class HurriedClock final : public WallClock {
 public:
  void sleep(uint64_t /*nanoseconds*/) override {}
};

Config config_for(const GatewayOptions& options, const CorePlan& plan) {
  Config config = Workload::make_config(options);
  if (options.installs) Installer::add_tunnels(config);
  config.dpdk.cores = plan.lane_cores;
  if (!plan.shares_cores) config.dpdk.idle_sleep = {};
  return config;
}

EalSettings eal_settings_for_all(std::span<const GatewayOptions> cases) {
  EalSettings settings;
  for (const GatewayOptions& options : cases) {
    const EalSettings own = eal_settings_for(config_for(options, plan_cores(options)));
    settings.heap_megabytes = std::max(settings.heap_megabytes, own.heap_megabytes);
  }
  return settings;
}

double percentile(std::vector<float>& values, double fraction) {
  if (values.empty()) return 0;
  const auto place =
      values.begin() + static_cast<ptrdiff_t>(fraction * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

void record(Measurement measured, GatewayReport& report) {
  Totals& arrived = measured.arrived;
  report.seconds = measured.seconds;
  report.gbps = static_cast<double>(arrived.bytes) * 8e-9 / measured.seconds;
  report.mpps = measured.packets_per_second() / 1e6;
  report.p50_us = percentile(arrived.latencies_us, 0.5);
  report.p99_us = percentile(arrived.latencies_us, 0.99);
  report.gpu_share = std::min(
      1.0, static_cast<double>(measured.through_gpu) / static_cast<double>(arrived.packets));
  report.packets = arrived.packets;
  report.lost = measured.offered - arrived.packets;
  report.reordered = arrived.reordered;
  report.verified = arrived.verified;
  report.key_stalls = measured.key_stalls;
  // The key workers count by their time, from a twentieth of a core up.
  report.cores += static_cast<size_t>(measured.key_seconds / measured.seconds + 0.95);
  report.corrupt = arrived.corrupt;
}

// In short turns with and without the installs, since a machine's speed drifts.
Measurement measure_with_installs(const GatewayOptions& options, Rig& rig, Installer& installer,
                                  GatewayReport& report) {
  constexpr double kTurnSeconds = 0.1;
  // Nobody serves the socket while the rig checks a turn's packets, so that time does not count.
  Instant served_until;
  rig.between_ticks = [&](Instant deadline) {
    installer.serve_until(deadline);
    served_until = Clock::now();
  };
  Measurement with;
  Measurement without;
  uint64_t installs = 0;
  double installing = 0;
  while (with.seconds < options.seconds) {
    without.add(rig.measure(kTurnSeconds, std::nullopt));
    const Instant start = Clock::now();
    installer.start(*options.installs);
    with.add(rig.measure(kTurnSeconds, std::nullopt));
    installing += in_seconds(served_until - start);
    installs += installer.stop();
  }
  rig.between_ticks = nullptr;
  report.installs_per_second = static_cast<double>(installs) / installing;
  report.share_kept = with.packets_per_second() / without.packets_per_second();
  return with;
}

}  // namespace

GatewayBench::GatewayBench(std::span<const GatewayOptions> cases)
    : eal_(eal_settings_for_all(cases)) {}

void GatewayBench::measure_link(const GatewayOptions& options, GatewayReport& report) {
  if (options.sizes != ceiling_sizes_ || Clock::now() > ceiling_good_until_) {
    ceiling_ = measure_link_ceiling(ceiling_sizes_ = options.sizes);
    ceiling_good_until_ = Clock::now() + kCeilingLifetime;
    link_from_memory_.reset();
  }
  report.ceiling = ceiling_;
  if (options.encrypt) return;
  if (!link_from_memory_)
    link_from_memory_ = measure_link_from_memory(options.sizes, kPreparedBytes);
  report.link_from_memory_gbps = link_from_memory_;
}

GatewayReport GatewayBench::run(const GatewayOptions& options) {
  const CorePlan plan = plan_cores(options);
  const ScratchFolder state;
  Config config = config_for(options, plan);
  config.state_dir = state.path();

  const auto engine = make_engine(config, key_slots_needed(config));
  GatewayReport report;
  report.engine = name_of(engine->kind());
  report.engine_description = engine->description();
  report.cores = options.lanes + (engine->kind() == EngineKind::kCpu ? options.cipher_workers : 0);
  measure_link(options, report);

  const auto make_port = [&](bool is_output) {
    return RingPort(options.lanes, is_output ? Window::kOutputRingPackets : kRingPackets);
  };
  const std::array<RingPort, 2> ports{make_port(!options.encrypt), make_port(options.encrypt)};
  config.ports[kPlainPort].device = ports[kPlainPort].device();
  config.ports[kCipherPort].device = ports[kCipherPort].device();
  const size_t prepared =
      options.encrypt
          ? 0
          : kPreparedBytes /
                (std::max(config.ports[kPlainPort].mtu, config.ports[kCipherPort].mtu) + 548);
  HurriedClock clock;
  Gateway gateway(config, *engine, clock,
                  prepared + plan.traffic_cores.size() * 2 * PacketPool::kCachePerThread);
  const Workload workload(options, config, plan);
  Rig rig(gateway, workload, plan, ports, prepared / workload.fragments());
  gateway.start_lanes();

  rig.measure(std::min(kWarmUpSeconds, options.seconds / 5), std::nullopt);
  if (options.installs) {
    Installer installer(gateway, config, plan.traffic_cores.back());
    record(measure_with_installs(options, rig, installer, report), report);
    return report;
  }
  Measurement measured = rig.measure(options.seconds, std::nullopt);
  if (options.load) {
    report.top_mpps = measured.packets_per_second() / 1e6;
    measured = rig.measure(options.seconds, measured.packets_per_second() * *options.load);
  }
  record(std::move(measured), report);
  return report;
}

}  // namespace warpseal::bench
