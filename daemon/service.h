#pragma once

#include <csignal>

#include "daemon/control/server.h"
#include "daemon/host/host_port.h"
#include "daemon/host/link_monitor.h"
#include "daemon/monitoring/metrics.h"
#include "daemon/monitoring/web_server.h"

namespace warpseal {

// All that surrounds the gateway in the daemon: host ports, control socket, reload, metrics
// and health.
class Service {
 public:
  Service(const std::filesystem::path& file, const Config& config, Gateway& gateway);

  // Until a signal, which the caller has blocked, says to stop, or the engine fails.
  void run(const sigset_t& signals);

 private:
  void listen(const Config& config);

  Gateway& gateway_;
  ControlCounters counters_;
  host::LinkMonitor links_{gateway_};
  std::deque<host::HostPort> host_ports_;
  Reloader reloader_;
  std::optional<control::Server> control_;
  std::shared_ptr<Metrics> metrics_;
  Health health_{gateway_};
  std::optional<WebServer> web_server_;
};

}  // namespace warpseal
