#include "daemon/control/status.h"

namespace warpseal::control {
namespace {

constexpr size_t kTunnelsPerPage = 2000;

Json tunnel_status(const TunnelReport& tunnel) {
  Json status{
      {"name", tunnel.name},
      {"up", tunnel.is_up},
      {"keying", tunnel.is_negotiated ? "ike" : "static"},
      {"remote", tunnel.remote ? Json(to_string(*tunnel.remote)) : Json()},
      {"suite", tunnel.suite != nullptr ? Json(tunnel.suite->name) : Json()},
      {"trouble", tunnel.trouble != Trouble::kNone ? Json(name_of(tunnel.trouble)) : Json()},
      {"inner_mtu", tunnel.inner_mtu}};
  for (const Direction direction : kDirections) {
    status[std::string(label_of(direction))] = {{"packets", tunnel.traffic[direction].packets},
                                                {"bytes", tunnel.traffic[direction].bytes}};
  }
  return status;
}

Json port_status(const Gateway& gateway, PortId id) {
  const Port& port = gateway.port(id);
  const Port::Losses losses = port.losses();
  return {
      {"name", gateway.port_name(id)}, {"link_up", port.is_link_up()}, {"mtu", port.mtu()},
      {"missed", losses.missed},       {"damaged", losses.damaged},    {"unsent", losses.unsent}};
}

Json drops_of(const Gateway& gateway, Direction direction) {
  Json drops = Json::object();
  for (size_t reason = 0; reason < kDropNames.size(); ++reason) {
    const uint64_t count = gateway.drops(direction, static_cast<Drop>(reason));
    if (count != 0) drops[std::string(kDropNames[reason])] = count;
  }
  return drops;
}

}  // namespace

Json status_of(Gateway& gateway, size_t first_tunnel) {
  const std::vector<TunnelReport> tunnels = gateway.supervisor().report_tunnels();
  Json status{{"daemon", WARPSEAL_VERSION},
              {"seconds", in_seconds(Clock::now().time_since_epoch())},
              {"engine", name_of(gateway.engine_in_use())},
              {"device", gateway.engine().description()},
              {"tunnel_count", tunnels.size()},
              {"tunnels", Json::array()}};
  for (size_t i = first_tunnel; i < std::min(tunnels.size(), first_tunnel + kTunnelsPerPage); ++i) {
    status["tunnels"].push_back(tunnel_status(tunnels[i]));
  }
  for (size_t id = 0; id < gateway.port_count(); ++id) {
    status["ports"].push_back(port_status(gateway, id));
  }
  for (const Direction direction : kDirections)
    status["drops"][std::string(label_of(direction))] = drops_of(gateway, direction);
  for (const EngineKind kind : kEngineKinds) {
    status["engine_packets"][std::string(name_of(kind))] = gateway.packets_through(kind);
  }
  for (const auto& lane : gateway.lanes()) {
    status["lane_busy_seconds"].push_back(
        1e-9 * static_cast<double>(lane->activity().busy_nanoseconds.value()));
  }
  return status;
}

}  // namespace warpseal::control
