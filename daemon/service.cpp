#include "daemon/service.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "cipher/secret.h"

namespace warpseal {

Service::Service(const std::filesystem::path& file, const Config& config, Gateway& gateway)
    : gateway_(gateway),
      reloader_(file, config, gateway, counters_),
      metrics_(std::make_shared<Metrics>(
          gateway, counters_, Clock::now(),
          config.engine == EngineChoice::kCpu ? nullptr : GpuSensors::open())) {
  const auto has_host_port = [](const PortConfig& port) { return port.host_interface.has_value(); };
  if (std::ranges::any_of(config.ports, has_host_port)) {
    for (const PortConfig& port : config.ports) host::keep_linux_off(port);
  }
  for (size_t id = 0; id < config.ports.size(); ++id) {
    if (has_host_port(config.ports[id])) host_ports_.emplace_back(gateway, id);
  }
  listen(config);
  if (config.metrics_listen) web_server_.emplace(*config.metrics_listen, metrics_, health_);
}

// Static tunnels work without the socket, as for a user who may not write to /run.
void Service::listen(const Config& config) {
  try {
    control_.emplace(config.control_socket, gateway_, &reloader_, counters_);
    spdlog::info("control socket at {}", printable(config.control_socket.string()));
  } catch (const std::runtime_error& error) {
    if (gateway_.snapshot()->tunnels->has_negotiated()) throw;
    spdlog::warn("{}; without the control socket, use SIGHUP to reload", error.what());
    reloader_.refuse_negotiated_tunnels();
  }
}

void Service::run(const sigset_t& signals) {
  for (bool has_failed_over = false; !gateway_.engine_has_failed();) {
    if (gateway_.has_failed_over() && !std::exchange(has_failed_over, true)) {
      spdlog::critical(
          "the GPU failed ({}), and its batches were dropped; the CPU takes over until a restart. "
          "See the kernel log",
          gateway_.engine().failure().value_or("it did not finish a batch in time"));
    }
    const Instant next_tick = Clock::now() + Supervisor::kTickInterval;
    control_ ? control_->serve_until(next_tick) : std::this_thread::sleep_until(next_tick);

    const timespec at_once{};
    const int number = sigtimedwait(&signals, nullptr, &at_once);
    if (number == SIGTERM || number == SIGINT) break;
    if (number == SIGHUP) reloader_.request();

    reloader_.tick(Clock::now());
    links_.tick(Clock::now());
    for (host::HostPort& port : host_ports_) port.tick();
    const Instant now = Clock::now();
    const std::vector<Event> events = gateway_.tick(now);
    if (control_) control_->announce(events);
    metrics_->tick(now);
    health_.tick(now);
    wipe_stack<65536>();
  }
  health_.note_stopping();
}

}  // namespace warpseal
