#pragma once

#include "daemon/background_log.h"
#include "daemon/control/server.h"
#include "daemon/host/host_port.h"
#include "daemon/host/link_monitor.h"
#include "daemon/host/route_learner.h"
#include "daemon/host/tunnel_interfaces.h"
#include "daemon/monitoring/metrics.h"
#include "daemon/monitoring/web_server.h"

namespace warpseal {

// All that surrounds the gateway in the daemon: host ports, tunnel interfaces, routes from Linux,
// control socket, reload, metrics and health.
class Service {
 public:
  Service(const std::filesystem::path& file, const Config& config, Gateway& gateway,
          const BackgroundLog& log);

  // Until a signal says to stop, or the engine fails. Every thread has blocked the signals.
  void run();

 private:
  void listen(const Config& config);

  void tick_soon();
  void tick();
  void follow_interfaces(Instant now);
  void learn_routes();

  Gateway& gateway_;
  const BackgroundLog& log_;
  control::EventLoop loop_;
  control::Timer next_tick_{loop_, [this] { tick(); }};
  Instant last_tick_;
  bool has_failed_over_ = false;
  ControlCounters counters_;
  host::LinkMonitor links_{gateway_};
  std::deque<host::HostPort> host_ports_;
  host::TunnelInterfaces tunnel_interfaces_{gateway_};
  host::LinuxInterfaces interfaces_;
  std::optional<host::RouteLearner> learner_;
  std::optional<control::DescriptorWatch> route_changes_;
  control::Timer next_learning_{loop_, [this] { learn_routes(); }};
  Reloader reloader_;
  std::optional<control::Server> control_;
  std::shared_ptr<Metrics> metrics_;
  Health health_{gateway_};
  std::optional<WebServer> web_server_;
  std::deque<control::DescriptorWatch> wakers_;  // a tick reads their descriptors
};

}  // namespace warpseal
