#include "tools/bench/rig.h"

#include <rte_pause.h>

#include <future>

#include "common/cores.h"
#include "pipeline/io/eal.h"

namespace warpseal::bench {

void Measurement::add(const Measurement& other) {
  arrived.add(other.arrived);
  offered += other.offered;
  through_gpu += other.through_gpu;
  key_stalls += other.key_stalls;
  key_seconds += other.key_seconds;
  seconds += other.seconds;
}

Rig::Rig(Gateway& gateway, const Workload& workload, const CorePlan& plan,
         const std::array<RingPort, 2>& ports, size_t prepared_packets)
    : gateway_(gateway), workload_(workload), plan_(plan), prepared_packets_(prepared_packets) {
  const Direction direction = workload.encrypts() ? Direction::kOutbound : Direction::kInbound;
  const PortId in = workload.encrypts() ? kPlainPort : kCipherPort;
  const PortId out = workload.encrypts() ? kCipherPort : kPlainPort;
  const std::vector<TunnelReport> tunnels = gateway.supervisor().report_tunnels();
  for (size_t group = 0; group < plan.groups; ++group) {
    windows_.emplace_back(workload, *gateway.lanes()[tunnels[group].lanes[direction]], plan.groups);
  }
  std::vector<std::vector<const Source*>> by_group(plan.groups);
  for (size_t stream = 0; stream < plan.streams.size(); ++stream) {
    const size_t group = plan.streams[stream].group;
    by_group[group].push_back(&sources_.emplace_back(workload, stream, gateway.pool(), ports[in],
                                                     gateway.port(in).mac(), windows_[group]));
  }
  for (size_t group = 0; group < plan.groups; ++group) {
    sinks_.emplace_back(workload, ports[out], tunnels[group].lanes[direction], by_group[group],
                        windows_[group]);
  }
}

Measurement Rig::totals() const {
  Measurement sum;
  for (const Source& source : sources_) sum.offered += source.offered();
  for (const TunnelReport& tunnel : gateway_.supervisor().report_tunnels()) {
    sum.key_stalls += tunnel.traffic.outbound.stalls + tunnel.traffic.inbound.stalls;
  }
  sum.through_gpu = gateway_.packets_through(EngineKind::kGpu);
  sum.key_seconds = 1e-9 * static_cast<double>(gateway_.supervisor().key_counters().nanoseconds);
  return sum;
}

// Calls work(i) on the first `threads` traffic cores, and is the supervisor's thread meanwhile.
template <class Work>
void Rig::on_traffic_cores(size_t threads, const Work& work) {
  std::vector<std::future<void>> running;
  for (size_t i = 0; i < threads; ++i) {
    running.push_back(std::async(std::launch::async, [&, i] {
      run_on_cores({&plan_.traffic_cores[i], 1});
      const DpdkThread registration;
      work(i);
    }));
  }
  for (auto& thread : running) {
    const Duration wait = between_ticks ? Duration::zero() : Supervisor::kTickInterval;
    while (thread.wait_for(wait) != std::future_status::ready) {
      if (between_ticks) between_ticks(Clock::now() + Supervisor::kTickInterval);
      gateway_.tick(Clock::now());
    }
    thread.get();
  }
}

Measurement Rig::measure(double seconds, std::optional<double> packets_per_second) {
  std::optional<double> interval;
  if (packets_per_second) {
    const auto paced = std::ranges::count(plan_.streams, true, &SourceStream::is_paced);
    interval = 1e9 * static_cast<double>(paced) / *packets_per_second;
  }
  const Measurement before = totals();
  double timed = 0;
  while (timed < seconds) {
    if (!workload_.encrypts()) {
      const auto enough = static_cast<size_t>(packets_per_second.value_or(1e12) * seconds) + 1;
      prepare(std::min(prepared_packets_, enough));
    }
    timed += run_stretch(seconds, interval);
    if (gateway_.engine_has_failed() || gateway_.has_failed_over())
      throw std::runtime_error("the engine failed");
  }
  Measurement result = totals();
  result.offered -= before.offered;
  result.through_gpu -= before.through_gpu;
  result.key_stalls -= before.key_stalls;
  result.key_seconds -= before.key_seconds;
  result.seconds = timed;
  for (Sink& sink : sinks_) result.arrived.add(sink.take_totals());
  return result;
}

void Rig::prepare(size_t packets) {
  for (Source& source : sources_) source.reserve((packets + sources_.size() - 1) / sources_.size());
  const size_t threads = plan_.traffic_cores.size();
  on_traffic_cores(threads, [&](size_t thread) {
    Peer peer(workload_);
    for (Source& source : sources_) source.prepare(thread, threads, peer);
  });
}

// Returns the seconds from the first packet offered to the last one collected.
double Rig::run_stretch(double seconds, std::optional<double> interval) {
  Stretch stretch{{}, {}, interval};
  std::atomic<size_t> ready{0};
  on_traffic_cores(plan_.threads, [&](size_t thread) {
    // The last to arrive starts the clock, and counts once more to release the others.
    if (++ready == plan_.threads) {
      begin(stretch, seconds);
      ++ready;
    }
    while (ready <= plan_.threads) std::this_thread::yield();
    drive(stretch, thread);
  });
  Instant end = stretch.start;
  for (const Sink& sink : sinks_) end = std::max(end, sink.last_arrival());
  if (end == stretch.start) throw std::runtime_error("no packet came out of the gateway");
  return in_seconds(end - stretch.start);
}

void Rig::begin(Stretch& stretch, double seconds) {
  stretch.start = Clock::now();
  // A little over, so that a paced stream's last packet falls after `seconds`.
  const std::chrono::duration<double> length(seconds + 2e-9 * stretch.interval.value_or(0) + 1e-4);
  stretch.end = stretch.start + std::chrono::duration_cast<Duration>(length);
  for (size_t i = 0; i < sources_.size(); ++i) {
    sources_[i].begin(!stretch.interval || plan_.streams[i].is_paced,
                      static_cast<double>(i) / static_cast<double>(sources_.size()));
  }
  for (Sink& sink : sinks_) sink.begin(stretch.start);
}

void Rig::drive(const Stretch& stretch, size_t thread) {
  std::vector<Sink*> sinks;
  std::vector<Source*> sources;
  for (size_t i = 0; i < sinks_.size(); ++i) {
    if (plan_.sink_thread(i) == thread) sinks.push_back(&sinks_[i]);
  }
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (plan_.streams[i].thread == thread) sources.push_back(&sources_[i]);
  }
  const bool shares_with_supervisor = between_ticks && thread + 1 == plan_.traffic_cores.size();
  while (!std::ranges::all_of(sources, &Source::is_done) ||
         !std::ranges::all_of(sinks, &Sink::is_done)) {
    bool worked = false;
    for (Sink* sink : sinks) {
      while (sink->step()) worked = true;
    }
    for (Source* source : sources) worked |= source->step(stretch);
    if (plan_.shares_cores || (!worked && shares_with_supervisor)) {
      std::this_thread::yield();
    } else if (!worked) {
      for (int i = 0; i < 4; ++i) rte_pause();  // a lane may be this core's other hardware thread
    }
  }
}

}  // namespace warpseal::bench
