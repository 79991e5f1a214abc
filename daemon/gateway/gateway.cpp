#include "daemon/gateway/gateway.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "daemon/gateway/setup.h"
#include "daemon/gateway/tunnel_specs.h"

namespace warpseal {
namespace {

constexpr std::chrono::seconds kMaxWaitForLanes{1};

Port open_port(const PortConfig& port, size_t lanes) {
  return {{port.device, port.mtu, port.queues}, lanes};
}

std::unique_ptr<HostQueues> make_host_queues(const PortConfig& port) {
  return port.host_interface ? std::make_unique<HostQueues>(*port.host_interface, port.host_rate)
                             : nullptr;
}

}  // namespace

Gateway::Compiled::Compiled(const Config& config)
    : tunnels(std::make_shared<TunnelTable>(make_tunnel_specs(config))),
      policies(std::make_shared<PolicyTable>(config.policies, config.lanes())) {}

Gateway::Gateway(const Config& config, Engine& engine, WallClock& clock, size_t spare_buffers)
    : engine_(engine),
      dpdk_(config.dpdk),
      ports_{open_port(config.plain, config.lanes()), open_port(config.cipher, config.lanes())},
      networks_{Network(config.plain), Network(config.cipher)},
      host_queues_{make_host_queues(config.plain), make_host_queues(config.cipher)},
      handoff_rings_(config.lanes()),
      supervisor_(engine,
                  {config.state_dir, key_slots_needed(config), config.lanes(), config.key_workers},
                  clock) {
  const Compiled compiled(config);
  publish({{networks_.plain.make_interface(ports_.plain),
            networks_.cipher.make_interface(ports_.cipher)},
           compiled.tunnels,
           compiled.policies});
  supervisor_.configure(compiled.tunnels, static_sas_of(config), Clock::now());

  for (const Side side : kSides) {
    if (host_queues_[side] != nullptr) spare_buffers += HostQueues::kBuffersNeeded;
  }
  const SchedulerSettings scheduler =
      scheduler_settings(config.scheduler, engine.preferred_shape());
  pool_.emplace(ports_.plain.buffers_needed() + ports_.cipher.buffers_needed() +
                    config.lanes() * Lane::buffers_needed(scheduler) + spare_buffers,
                std::max(config.plain.longest_arrival(), config.cipher.longest_arrival()),
                ports_.cipher.socket(), config.lanes() * limits::kLargeBuffers);
  attachment_ = engine.attach(pool_->memory());

  const Fabric fabric{*pool_,
                      snapshot_for_lanes_,
                      supervisor_.shared(),
                      handoff_rings_,
                      {host_queues(Side::kPlain), host_queues(Side::kCipher)},
                      engine,
                      scheduler};
  for (size_t i = 0; i < config.lanes(); ++i) {
    const NumaNode node = dpdk_.cores.empty() ? kAnyNode : node_of_core(dpdk_.cores[i]);
    lanes_.push_back(std::make_unique<Lane>(fabric, i, node));
  }
  for (const Side side : kSides) {
    ports_[side].start(*pool_, rx_mode_for(side, *snapshot_->interfaces[side]));
    spdlog::info("{} port: {}", name_of(side), ports_[side].description());
  }
}

Gateway::~Gateway() {
  try {
    stop();
  } catch (const std::exception& error) {
    spdlog::error("while stopping: {}", error.what());
  }
}

void Gateway::start_lanes() {
  for (size_t i = 0; i < lanes_.size(); ++i) {
    const auto core = dpdk_.cores.empty() ? std::nullopt : std::optional(dpdk_.cores[i]);
    threads_.emplace_back(*lanes_[i], i, core, dpdk_.idle_sleep);
  }
}

Port::RxMode Gateway::rx_mode_for(Side side, const Interface& interface) const {
  if (interface.links.empty()) return Port::RxMode::kPromiscuous;
  const bool has_groups = interface.has_ipv6() || host_queues_[side] != nullptr;
  return has_groups ? Port::RxMode::kMulticast : Port::RxMode::kOwn;
}

std::shared_ptr<const Interface> Gateway::interface_for(Side side, const Network& network) {
  if (network == networks_[side]) return snapshot_->interfaces[side];
  auto interface = network.make_interface(ports_[side]);
  ports_[side].widen_rx_mode(rx_mode_for(side, *interface));
  return interface;
}

void Gateway::reload(const Config& config, const Compiled& compiled, Instant now) {
  supervisor_.reclaim(now);
  BySide<Network> networks = networks_;
  networks.plain.configure(config.plain);
  networks.cipher.configure(config.cipher);
  Snapshot snapshot{{}, compiled.tunnels, compiled.policies, snapshot_->sessions};
  for (const Side side : kSides) snapshot.interfaces[side] = interface_for(side, networks[side]);
  compiled.policies->continue_counts_of(*snapshot_->policies);
  supervisor_.configure(compiled.tunnels, static_sas_of(config), now);
  networks_ = std::move(networks);
  publish(std::move(snapshot));
}

void Gateway::change_network(Side side, const std::function<void(Network&)>& change) {
  Network network = networks_[side];
  change(network);
  Snapshot snapshot = *snapshot_;
  snapshot.interfaces[side] = interface_for(side, network);
  networks_[side] = std::move(network);
  publish(std::move(snapshot));
}

void Gateway::trace(TraceSessions sessions) {
  Snapshot snapshot = *snapshot_;
  snapshot.sessions = std::move(sessions);
  publish(std::move(snapshot));
}

// Waiting for the lanes also keeps old route tables, which are large, from piling up.
void Gateway::publish(Snapshot snapshot) {
  Rcu& rcu = supervisor_.shared().rcu;
  {
    const std::lock_guard lock(snapshot_mutex_);
    rcu.retire(std::exchange(snapshot_, std::make_shared<const Snapshot>(std::move(snapshot))));
  }
  snapshot_for_lanes_.store(snapshot_.get(), std::memory_order_release);
  rcu.publish();
  const Instant deadline = Clock::now() + kMaxWaitForLanes;
  while (!threads_.empty() && rcu.released_by_all() < rcu.latest() && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  supervisor_.reclaim(Clock::now());
}

std::shared_ptr<const Snapshot> Gateway::snapshot() const {
  const std::lock_guard lock(snapshot_mutex_);
  return snapshot_;
}

void Gateway::stop() {
  if (std::exchange(stopped_, true)) return;
  for (LaneThread& thread : threads_) thread.request_stop();
  threads_.clear();
  drain();
  supervisor_.finish();
}

// On this one thread, so that no lane can hand a packet to one that has already finished.
void Gateway::drain() {
  for (const auto& lane : lanes_) lane->stop_receiving();
  const auto in_flight = [](const auto& lane) { return lane->has_work_in_flight(); };
  const Instant deadline = Clock::now() + limits::kDrainTime;
  while (std::any_of(lanes_.begin(), lanes_.end(), in_flight) && Clock::now() < deadline) {
    for (const auto& lane : lanes_) lane->step(Clock::now());
  }
  for (const auto& lane : lanes_) lane->abandon();
  for (const Side side : kSides) {
    if (host_queues_[side] == nullptr) continue;
    host_queues_[side]->to_host.clear();
    host_queues_[side]->from_host.clear();
  }
}

uint64_t Gateway::packets_through(EngineKind kind) const {
  uint64_t sum = 0;
  for (const auto& lane : lanes_) {
    sum += lane->scheduler_counters().engine_packets[static_cast<size_t>(kind)].value();
  }
  return sum;
}

uint64_t Gateway::drops(Side from, Drop reason) const {
  uint64_t sum = 0;
  for (const auto& lane : lanes_)
    sum += lane->stats().sides[from].dropped[static_cast<size_t>(reason)].value();
  return sum;
}

bool Gateway::has_failed_over() const {
  return engine_.standby() != nullptr && engine_.standby()->has_taken_over;
}

bool Gateway::engine_has_failed() const {
  return engine_.standby() == nullptr &&
         std::any_of(lanes_.begin(), lanes_.end(), [](const auto& lane) {
           return lane->scheduler_counters().failed_batches.value() != 0;
         });
}

}  // namespace warpseal
