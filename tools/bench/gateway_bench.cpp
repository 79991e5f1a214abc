#include "tools/bench/gateway_bench.h"

#include <deque>
#include <future>

#include "common/cores.h"
#include "daemon/gateway.h"
#include "daemon/setup.h"
#include "tools/bench/core_plan.h"
#include "tools/bench/sink.h"
#include "tools/testbed/scratch_folder.h"

namespace warpseal::bench {
namespace {

constexpr size_t kRingPackets = 2048;
constexpr size_t kPreparedBytes = size_t{512} << 20;
constexpr double kWarmUpSeconds = 0.1;

struct Measurement {
  Tally tally;
  uint64_t offered = 0;
  uint64_t key_stalls = 0;
  double key_seconds = 0;
  double seconds = 0;

  double packets_per_second() const { return static_cast<double>(tally.packets) / seconds; }
};

// Sources and sinks around a running gateway.
class Rig {
 public:
  Rig(Gateway& gateway, const Workload& workload, const CorePlan& plan,
      const BySide<RingPort>& ports, size_t prepared_packets)
      : gateway_(gateway),
        workload_(workload),
        plan_(plan),
        prepared_packets_(prepared_packets),
        references_(plan.traffic_cores.size()) {
    const Side in = workload.encrypts() ? Side::kPlain : Side::kCipher;
    std::vector<std::vector<const Source*>> by_queue(workload.queues());
    for (uint32_t flow = 0; flow < workload.flows(); ++flow) {
      by_queue[workload.queue_of(flow)].push_back(&sources_.emplace_back(
          workload, flow, gateway.pool(), ports[in], gateway.port(in).mac()));
    }
    for (size_t queue = 0; queue < workload.queues(); ++queue) {
      const TunnelSpec& tunnel = gateway.tunnels()[queue].spec;
      const size_t lane = workload.encrypts() ? tunnel.outbound.lane : tunnel.inbound.lane;
      sinks_.emplace_back(workload, ports[opposite(in)], lane, by_queue[queue]);
    }
    for (auto& references : references_) references.resize(workload.tunnels());
  }

  // Times stretches until they add up to `seconds`.
  Measurement measure(double seconds, std::optional<double> packets_per_second) {
    std::optional<double> interval;
    if (packets_per_second)
      interval = 1e9 * static_cast<double>(sources_.size()) / *packets_per_second;
    Measurement result;
    const uint64_t offered_before = offered();
    const uint64_t stalls_before = key_stalls();
    const uint64_t key_time_before = gateway_.key_counters().nanoseconds;
    while (result.seconds < seconds) {
      if (!workload_.encrypts()) {
        const auto enough = static_cast<size_t>(packets_per_second.value_or(1e12) * seconds) + 1;
        prepare(std::min(prepared_packets_, enough));
      }
      result.seconds += run_stretch(seconds, interval);
      if (gateway_.engine_has_failed()) throw std::runtime_error("the engine failed");
    }
    for (Sink& sink : sinks_) result.tally.add(sink.take_tally());
    result.offered = offered() - offered_before;
    result.key_stalls = key_stalls() - stalls_before;
    result.key_seconds =
        1e-9 * static_cast<double>(gateway_.key_counters().nanoseconds - key_time_before);
    return result;
  }

 private:
  uint64_t offered() const {
    uint64_t sum = 0;
    for (const Source& source : sources_) sum += source.offered();
    return sum;
  }

  uint64_t key_stalls() const {
    uint64_t sum = 0;
    for (size_t i = 0; i < gateway_.tunnels().size(); ++i) {
      sum += gateway_.tunnels()[i].encrypted.stalls.value() +
             gateway_.tunnels()[i].decrypted.stalls.value();
    }
    return sum;
  }

  // Calls work(i) on the first `threads` traffic cores, and is the supervisor's thread meanwhile.
  template <class Work>
  void on_traffic_cores(size_t threads, const Work& work) {
    std::vector<std::future<void>> running;
    for (size_t i = 0; i < threads; ++i) {
      running.push_back(std::async(std::launch::async, [&, i] {
        run_on_cores({&plan_.traffic_cores[i], 1});
        const DpdkThread registration;
        work(i);
      }));
    }
    for (auto& thread : running) {
      while (thread.wait_for(Supervisor::kTickInterval) != std::future_status::ready) {
        gateway_.tick(Clock::now());
      }
      thread.get();
    }
  }

  void prepare(size_t packets) {
    for (Source& source : sources_)
      source.reserve((packets + sources_.size() - 1) / sources_.size());
    on_traffic_cores(references_.size(), [&](size_t thread) {
      for (Source& source : sources_)
        source.prepare(thread, references_.size(), references_[thread]);
    });
  }

  // Returns the seconds from the first packet offered to the last one collected.
  double run_stretch(double seconds, std::optional<double> interval) {
    const size_t threads = std::min(plan_.traffic_cores.size(), sources_.size() + sinks_.size());
    Stretch stretch{{}, {}, interval};
    std::atomic<size_t> ready{0};
    on_traffic_cores(threads, [&](size_t thread) {
      // The last to arrive starts the clock, and counts once more to release the others.
      if (++ready == threads) {
        begin(stretch, seconds);
        ++ready;
      }
      while (ready <= threads) std::this_thread::yield();
      drive(stretch, thread, threads);
    });
    Instant end = stretch.start;
    for (const Sink& sink : sinks_) end = std::max(end, sink.last_arrival());
    if (end == stretch.start) throw std::runtime_error("no packet came out of the gateway");
    return in_seconds(end - stretch.start);
  }

  void begin(Stretch& stretch, double seconds) {
    stretch.start = Clock::now();
    // A little over, so that a paced stream's last packet falls after `seconds`.
    const std::chrono::duration<double> length(seconds + 2e-9 * stretch.interval.value_or(0) +
                                               1e-4);
    stretch.end = stretch.start + std::chrono::duration_cast<Duration>(length);
    for (Source& source : sources_) source.begin();
    for (Sink& sink : sinks_) sink.begin(stretch.start);
  }

  // The sinks and then the sources are dealt to the threads in turn.
  void drive(const Stretch& stretch, size_t thread, size_t threads) {
    for (bool busy = true; busy;) {
      busy = false;
      for (size_t task = thread; task < sinks_.size() + sources_.size(); task += threads) {
        if (task < sinks_.size()) {
          busy |= sinks_[task].step();
        } else {
          Source& source = sources_[task - sinks_.size()];
          source.step(stretch);
          busy |= !source.is_done();
        }
      }
      if (plan_.shares_cores) std::this_thread::yield();
    }
  }

  Gateway& gateway_;
  const Workload& workload_;
  const CorePlan& plan_;
  size_t prepared_packets_;
  std::deque<Source> sources_;
  std::deque<Sink> sinks_;
  std::vector<std::vector<std::optional<ReferenceEsp>>> references_;  // by thread and tunnel
};

double percentile(std::vector<float>& values, double fraction) {
  if (values.empty()) return 0;
  const auto place =
      values.begin() + static_cast<ptrdiff_t>(fraction * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

void record(Measurement measured, GatewayReport& report) {
  Tally& tally = measured.tally;
  report.seconds = measured.seconds;
  report.gbps = static_cast<double>(tally.bytes) * 8e-9 / measured.seconds;
  report.mpps = measured.packets_per_second() / 1e6;
  report.p50_us = percentile(tally.latencies_us, 0.5);
  report.p99_us = percentile(tally.latencies_us, 0.99);
  report.packets = tally.packets;
  report.lost = measured.offered - tally.packets;
  report.reordered = tally.reordered;
  report.verified = tally.verified;
  report.key_stalls = measured.key_stalls;
  // The key workers count by their time, from a twentieth of a core up.
  report.cores += static_cast<size_t>(measured.key_seconds / measured.seconds + 0.95);
  report.corrupt = tally.corrupt;
}

}  // namespace

GatewayReport run_gateway_bench(const GatewayOptions& options) {
  const CorePlan plan = plan_cores(options);
  const ScratchFolder state;
  Config config = Workload::make_config(options);
  config.state_dir = state.path();
  config.dpdk.cores = plan.lane_cores;
  if (!plan.shares_cores) config.dpdk.idle_sleep = {};

  const auto engine = make_engine_for(config);
  GatewayReport report;
  report.engine = name_of(engine->kind());
  report.engine_description = engine->description();
  report.gpu_share = engine->kind() == EngineKind::kGpu ? 1 : 0;
  report.cores = options.lanes + (engine->kind() == EngineKind::kCpu ? options.cipher_workers : 0);
  report.ceiling = measure_link_ceiling(options.sizes);

  EalSettings settings = eal_settings_for(config);
  settings.virtual_devices.clear();
  const Eal eal(settings);
  const BySide<RingPort> ports{{options.lanes, kRingPackets}, {options.lanes, kRingPackets}};
  config.plain.device = ports.plain.device();
  config.cipher.device = ports.cipher.device();
  const size_t prepared = options.encrypt ? 0 : kPreparedBytes / (config.cipher.mtu + 548);
  WallClock clock;
  Gateway gateway(config, *engine, clock,
                  prepared + plan.traffic_cores.size() * 2 * PacketPool::kCachePerThread);
  const Workload workload(options, config, plan.sources_per_lane);
  Rig rig(gateway, workload, plan, ports, prepared);
  gateway.start_lanes();

  rig.measure(std::min(kWarmUpSeconds, options.seconds), std::nullopt);
  Measurement measured = rig.measure(options.seconds, std::nullopt);
  if (options.load) {
    report.top_mpps = measured.packets_per_second() / 1e6;
    measured = rig.measure(options.seconds, measured.packets_per_second() * *options.load);
  }
  record(std::move(measured), report);
  return report;
}

}  // namespace warpseal::bench
