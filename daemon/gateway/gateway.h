#pragma once

#include <functional>

#include "daemon/gateway/network.h"
#include "daemon/gateway/rib.h"
#include "daemon/gateway/spi_steering.h"
#include "pipeline/control/supervisor.h"
#include "pipeline/lane/lane_thread.h"

namespace warpseal {

// Ports, tunnels, supervisor and lanes, wired up as a configuration says. The daemon, the benchmark
// and the tests all run this. DPDK is started, and the engine outlives it; the configuration and
// its keys need not. One thread makes the changes.
class Gateway {
 public:
  // The slow part of a reload, which any thread may do.
  struct Compiled {
    explicit Compiled(const Config& config);

    std::shared_ptr<TunnelTable> tunnels;
    std::shared_ptr<Spd> spd;
  };

  // The engine has key_slots_needed(). `spare_buffers` enlarges the pool, for callers that make
  // packets of their own.
  Gateway(const Config& config, Engine& engine, WallClock& clock, size_t spare_buffers = 0);
  ~Gateway();
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;

  // Gives each lane its thread. Without it, the caller steps the lanes.
  void start_lanes();
  // Call it every Supervisor::kTickInterval.
  std::vector<Event> tick(Instant now);
  // Stops receiving, sends what is in flight, saves the counters and wipes the keys.
  void stop();
  // No lane may be stepped then.
  bool has_stopped() const { return stopped_; }

  // When these return, lanes that have threads run by the change; when they throw, nothing has
  // changed. The configuration differs from the first in no setting that needs a restart.
  void reload(const Config& config, const Compiled& compiled, Instant now);
  void change_network(PortId port, const std::function<void(Network&)>& change);
  // For a port on a Linux interface, whose MTU may be below the configuration's. The tunnels
  // follow, also across reloads. After an exception, the gateway can only be stopped.
  void change_mtu(PortId port, uint16_t mtu, Instant now);
  void trace(TraceSessions sessions);

  // Lanes go on using what they have cached until the next publish_routes() or tick().
  Rib& rib() { return rib_; }
  void publish_routes() { rib_.publish(supervisor_.shared().rcu); }
  // How many it may learn from Linux; none if it is to learn none.
  std::optional<size_t> max_learnt_routes() const { return max_learnt_routes_; }
  const HostQueues& tunnel_queues() const { return tunnel_queues_; }

  // Those with an `ike` group, by name.
  const std::map<std::string, TunnelConfig>& ike_tunnels() const { return ike_tunnels_; }
  Supervisor& supervisor() { return supervisor_; }
  // Any thread.
  const std::vector<VrfConfig>& vrfs() const { return rib_.vrfs(); }
  std::shared_ptr<const Snapshot> snapshot() const;
  // With no standby to take over.
  bool engine_has_failed() const;
  bool has_failed_over() const;
  EngineKind engine_in_use() const { return has_failed_over() ? EngineKind::kCpu : engine_.kind(); }
  uint64_t packets_through(EngineKind kind) const;
  uint64_t drops(Direction direction, Drop reason) const;
  const Engine& engine() const { return engine_; }
  const PacketPool& pool() const { return *pool_; }
  size_t port_count() const { return ports_.size(); }
  const Port& port(PortId id) const { return ports_[id].device; }
  Port& port(PortId id) { return ports_[id].device; }
  const std::string& port_name(PortId id) const { return ports_[id].name; }
  // Cipher, if any of its links is.
  Role port_role(PortId id) const { return ports_[id].role; }
  const HostQueues* host_queues(PortId id) const { return ports_[id].host.get(); }
  const std::vector<std::unique_ptr<Lane>>& lanes() const { return lanes_; }

 private:
  struct OpenPort {
    OpenPort(const PortConfig& config, size_t lanes);

    std::string name;
    Role role;
    Port device;
    std::unique_ptr<HostQueues> host;
  };

  std::shared_ptr<const Topology> make_topology(std::span<const Network> networks);
  std::shared_ptr<const Topology> topology_for(const std::vector<Network>& networks);
  void apply(const Config& config, const Compiled& compiled, Instant now);
  void apply_routes(const Config& config, const Compiled& compiled);
  void keep_ike_tunnels(const Config& config);
  void apply_with_port_mtus(Config config, Instant now);
  void publish(Snapshot snapshot);
  void steer(Duration budget);
  void drain();

  Engine& engine_;
  DpdkConfig dpdk_;
  std::optional<Config> config_;  // with its keys, so only where change_mtu() may need it
  std::map<std::string, TunnelConfig> ike_tunnels_;
  std::optional<PacketPool> pool_;  // sized by the ports, but must outlive them
  std::deque<OpenPort> ports_;
  HostQueues tunnel_queues_{"", limits::kTunnelHostPacketsPerSecond};
  Rib rib_;
  std::optional<size_t> max_learnt_routes_;
  std::deque<SpiSteering> steering_;  // for the cipher ports
  std::unique_ptr<Attachment> attachment_;
  std::vector<Network> networks_;              // by port
  std::optional<HandoffRings> handoff_rings_;  // sized by the ports
  InputBursts input_bursts_;
  Supervisor supervisor_;
  mutable std::mutex snapshot_mutex_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::atomic<const Snapshot*> snapshot_for_lanes_{nullptr};
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<LaneThread> threads_;
  bool stopped_ = false;
};

}  // namespace warpseal
