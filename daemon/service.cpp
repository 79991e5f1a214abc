#include "daemon/service.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <utility>

#include "cipher/secret.h"

namespace warpseal {

Service::Service(const std::filesystem::path& file, const Config& config, Gateway& gateway,
                 const BackgroundLog& log)
    : gateway_(gateway),
      log_(log),
      reloader_(file, config, gateway, counters_),
      metrics_(std::make_shared<Metrics>(
          gateway, counters_, Clock::now(),
          config.engine == EngineChoice::kCpu ? nullptr : GpuSensors::open())) {
  const auto has_host_port = [](const PortConfig& port) { return port.host_interface.has_value(); };
  for (const PortConfig& port : config.ports) {
    // On a backup member, Linux's own frames would draw the bond's address away.
    if (port.bond || std::ranges::any_of(config.ports, has_host_port)) host::keep_linux_off(port);
  }
  for (size_t id = 0; id < config.ports.size(); ++id) {
    if (!has_host_port(config.ports[id])) continue;
    interfaces_.ports[host_ports_.emplace_back(gateway, id).index()] = id;
  }
  const auto wake = [this] { tick_soon(); };
  wakers_.emplace_back(loop_, gateway.supervisor().bell().descriptor(), wake);
  for (const host::HostPort& port : host_ports_) wakers_.emplace_back(loop_, port.changes(), wake);
  reloader_.on_reload([this] {
    follow_interfaces(Clock::now());
    if (control_) control_->announce_reload();
  });
  listen(config);
  if (config.metrics_listen) web_server_.emplace(*config.metrics_listen, metrics_, health_);
}

// Static tunnels work without the socket, as for a user who may not write to /run.
void Service::listen(const Config& config) {
  try {
    control_.emplace(loop_, config.control_socket, gateway_, &reloader_, counters_);
    spdlog::info("control socket at {}", printable(config.control_socket.string()));
  } catch (const std::runtime_error& error) {
    if (gateway_.snapshot()->tunnels->has_negotiated()) throw;
    spdlog::warn("{}; without the control socket, use SIGHUP to reload", error.what());
    reloader_.refuse_negotiated_tunnels();
  }
}

void Service::run() {
  bool is_stopping = false;
  const control::SignalWatch terminate(loop_, SIGTERM, [&] { is_stopping = true; });
  const control::SignalWatch interrupt(loop_, SIGINT, [&] { is_stopping = true; });
  const control::SignalWatch hang_up(loop_, SIGHUP, [this] {
    reloader_.request();
    tick_soon();
  });
  tick_soon();
  while (!is_stopping && !gateway_.engine_has_failed()) {
    const Instant before = last_tick_;
    loop_.run_once();
    if (last_tick_ != before) wipe_stack<65536>();
  }
  health_.note_stopping();
}

void Service::tick_soon() {
  for (control::DescriptorWatch& waker : wakers_) waker.wait_for(false, false);
  next_tick_.fire_by(last_tick_ + Supervisor::kTickInterval);
}

void Service::follow_interfaces(Instant now) {
  if (tunnel_interfaces_.tick(now)) tunnel_interfaces_.list_in(interfaces_);
  if (!learner_ && gateway_.max_learnt_routes()) {
    learner_.emplace(gateway_, counters_);
    route_changes_.emplace(loop_, learner_->descriptor(), [this] { learn_routes(); });
  }
  if (!learner_) return;
  learner_->use(interfaces_);
  if (learner_->has_ended()) {
    route_changes_.reset();
    learner_.reset();
  } else if (const Instant next = learner_->next_work(); next != Instant::max()) {
    next_learning_.fire_by(std::max(next, now));
  }
}

// The next tick shows the lanes all changes up to then.
void Service::learn_routes() {
  if (!learner_) return;
  learner_->work(Clock::now());
  tick_soon();
}

void Service::tick() {
  gateway_.supervisor().bell().reset();
  for (control::DescriptorWatch& waker : wakers_) waker.wait_for(true, false);
  if (gateway_.has_failed_over() && !std::exchange(has_failed_over_, true)) {
    spdlog::critical(
        "the GPU failed ({}), and its batches were dropped; the CPU takes over until a restart. "
        "See the kernel log",
        gateway_.engine().failure().value_or("it did not finish a batch in time"));
  }
  reloader_.tick(Clock::now());
  links_.tick(Clock::now());
  for (host::HostPort& port : host_ports_) port.tick();
  follow_interfaces(Clock::now());
  const Instant now = last_tick_ = Clock::now();
  const std::vector<Event> events = gateway_.tick(now);
  if (control_) control_->announce(events);
  metrics_->tick(now);
  health_.tick(now);
  counters_.lost_log_lines.set(log_.lost_lines());

  next_tick_.fire_by(
      std::min({gateway_.supervisor().next_tick(now), links_.next_check(),
                std::max(tunnel_interfaces_.next_tick(), now + Supervisor::kTickInterval)}));
  if (reloader_.is_busy()) next_tick_.fire_by(now + Supervisor::kTickInterval);
}

}  // namespace warpseal
