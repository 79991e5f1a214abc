#include "config/routes.h"

#include <fmt/ranges.h>

#include <ranges>
#include <set>

#include "common/limits.h"
#include "config/ports.h"
#include "config/vrfs.h"

namespace warpseal::config {
namespace {

struct Place {
  PortConfig* port;
  LinkIndex link;
};

// The links on which the setting's address lies, among those that `port`, `vlan` and `vrf` allow.
std::vector<Place> places_of(const Setting& setting, const Group& group, Config& config) {
  const Address address = setting.host_address();
  std::vector<PortConfig*> ports;
  std::vector<std::string_view> names;
  for (PortConfig& port : config.ports) {
    ports.push_back(&port);
    names.emplace_back(port.name);
  }
  const auto add_port = [&] {
    return fmt::format("add port = \"{}\";", fmt::join(names | std::views::reverse, "\"; or \""));
  };
  if (const auto port = group.find("port")) ports = {ports[port->choice(names)]};
  const auto vlan = group.find("vlan");
  const auto vrf = read_vrf_of(group, config);

  std::vector<Place> places;
  std::vector<Place> outside;  // of their subnets
  for (PortConfig* port : ports) {
    for (size_t i = 0; i < port->links.size(); ++i) {
      const Link& link = port->links[i];
      if (vlan && link.vlan != (vlan->is_zero() ? Vlan{} : read_vlan(*vlan))) continue;
      if ((vrf || !vlan) && link.vrf != vrf.value_or(VrfId::kMain)) continue;
      if (link.owns(address)) {
        throw setting.finding(to_string(address) + " is the gateway itself", "name a neighbour");
      }
      if (link.reaches(address)) places.push_back({port, static_cast<LinkIndex>(i)});
      if (link.has_version_of(address)) outside.push_back({port, static_cast<LinkIndex>(i)});
    }
  }
  // With `port`, the address is on the link whatever the subnets are, as with a /32 address.
  if (places.empty() && group.find("port") && !outside.empty()) {
    if (outside.size() == 1) return outside;
    throw setting.finding(to_string(address) + " could be on several links", "add vlan");
  }
  if (places.empty()) {
    const char* where =
        ports.size() == 1 || vlan ? "no subnet of that port or VLAN" : "no port's subnet";
    throw setting.finding(fmt::format("{} is in {}", to_string(address), where),
                          "name a direct neighbour, or give a port an address in its subnet; if it "
                          "is on the link all the same, " +
                              add_port());
  }
  if (address.is_link_local() && places.size() > 1) {
    throw setting.finding(to_string(address) + " could be on several links",
                          add_port() + " and vlan if that port has several");
  }
  return places;
}

Group route_in(const Setting& entry) {
  return {entry, {"to", "via", "port", "vlan", "vrf", "tunnel", "type", "metric", "weight"}};
}

bool leads_to_a_port(const Group& route) {
  return !route.find("tunnel") && (route.find("via") || !route.find("type"));
}

void refuse(const Group& route, std::initializer_list<std::string_view> names, const char* kind) {
  for (const std::string_view name : names) {
    if (const auto setting = route.find(name)) {
      throw setting->finding(fmt::format("it is not for {}", kind), "remove it");
    }
  }
}

using TunnelsByName = std::map<std::string_view, const TunnelConfig*>;

StaticRoute read_static_route(const Group& group, const TunnelsByName& tunnels,
                              const Config& config) {
  StaticRoute route{group.require("to", "\"10.2.0.0/16\"").subnet()};
  if (const auto type = group.find("type"))
    route.type = static_cast<RouteType>(type->choice(kRouteTypeNames));
  if (const auto metric = group.find("metric")) route.metric = metric->number(0, UINT32_MAX);
  const auto vrf = read_vrf_of(group, config);
  if (route.type != RouteType::kUnicast) {
    refuse(group, {"via", "port", "vlan", "tunnel", "weight"}, "a route that drops packets");
    route.vrf = vrf.value_or(VrfId::kMain);
    return route;
  }
  refuse(group, {"via", "port", "vlan"}, "a route into a tunnel");
  if (const auto weight = group.find("weight")) route.weight = weight->number(1, 256);
  const Setting name = group.require("tunnel", "\"cloud-1\"");
  const auto found = tunnels.find(route.tunnel = name.text());
  if (found == tunnels.end()) {
    throw name.finding("there is no tunnel " + in_quotes(route.tunnel), "give a tunnel's name");
  }
  if (!found->second->interface) {
    throw name.finding("that tunnel's subnets choose its traffic",
                       "give it interface = { name = \"ws-cloud1\"; };");
  }
  route.vrf = found->second->vrf;
  if (vrf && vrf != route.vrf) {
    throw name.finding(
        "that tunnel is in the VRF " + in_quotes(config.vrfs[index_of(route.vrf)].name),
        "give both the same vrf");
  }
  return route;
}

}  // namespace

void read_static_routes(const Setting& setting, Config& config) {
  TunnelsByName tunnels;
  for (const TunnelConfig& tunnel : config.tunnels) tunnels[tunnel.name] = &tunnel;
  std::set<std::pair<VrfId, Prefix>> to_links;
  for (const PortConfig& port : config.ports) {
    for (const Route& route : port.routes) {
      to_links.emplace(port.vrf_of(port.links[route.link]), route.to);
    }
  }
  std::map<std::tuple<VrfId, Prefix, uint32_t>, std::set<std::string>> paths;

  for (const Setting& entry : setting.entries(limits::kRoutes)) {
    const Group group = route_in(entry);
    if (leads_to_a_port(group)) continue;
    const StaticRoute& route =
        config.routes.emplace_back(read_static_route(group, tunnels, config));
    if (to_links.contains({route.vrf, route.to})) {
      throw entry.finding("a plain port already has a route to " + to_string(route.to),
                          "remove one");
    }
    std::set<std::string>& names = paths[{route.vrf, route.to, route.metric}];
    if (!names.insert(route.tunnel).second || (names.size() > 1 && names.contains(""))) {
      throw entry.finding(
          fmt::format("there is already a route to {} with that metric", to_string(route.to)),
          "remove one, or give one a higher metric");
    }
    if (names.size() > limits::kPaths) {
      throw entry.finding(fmt::format("the route has over {} paths", limits::kPaths),
                          "remove some");
    }
  }
}

void read_routes(const Setting& setting, Config& config) {
  // A VRF of the plain side has one route to a prefix. On the cipher side, each link may have one.
  std::set<std::tuple<const Link*, VrfId, Prefix>> taken;
  const auto claim = [&](const PortConfig& port, LinkIndex index, const Prefix& to) {
    const Link& link = port.links[index];
    const VrfId vrf = port.vrf_of(link);
    return taken.emplace(vrf == VrfId::kCipher ? &link : nullptr, vrf, to).second;
  };
  for (const PortConfig& port : config.ports) {
    for (const Route& route : port.routes) claim(port, route.link, route.to);
  }
  for (const Setting& entry : setting.entries(limits::kRoutes)) {
    const Group group = route_in(entry);
    if (!leads_to_a_port(group)) continue;
    refuse(group, {"type", "metric", "weight"}, "a route with via");
    const Setting to = group.require("to", "\"0.0.0.0/0\"");
    const Setting via = group.require("via", "\"192.0.2.254\"");
    const Prefix subnet = to.subnet();
    for (const auto [port, link] : places_of(via, group, config)) {
      if (!claim(*port, link, subnet)) {
        throw to.finding(
            fmt::format(
                "{} already has a route to {}",
                port->role_of(port->links[link]) == Role::kPlain ? "the plain side" : "that port",
                to_string(subnet)),
            "remove one");
      }
      port->routes.push_back({subnet, via.host_address(), link});
    }
  }
}

void read_neighbours(const Setting& setting, Config& config) {
  std::set<std::pair<const PortConfig*, Neighbour>> taken;
  for (const Setting& entry : setting.entries(limits::kNeighbours / 2)) {
    const Group group(entry, {"address", "mac", "port", "vlan", "vrf"});
    const Setting address = group.require("address", "\"192.0.2.2\"");
    const Setting mac = group.require("mac", "\"02:00:00:00:00:01\"");
    const auto parsed = parse_mac(trimmed(mac.text()));
    if (!parsed || !is_unicast(*parsed)) {
      throw mac.finding(in_quotes(mac.text()) + " is not a host's MAC address",
                        "write it as \"02:00:00:00:00:01\"");
    }
    for (const auto [port, link] : places_of(address, group, config)) {
      if (!taken.emplace(port, Neighbour{address.host_address(), link}).second) {
        throw address.finding("that neighbour is listed twice", "remove one");
      }
      port->neighbours.push_back({address.host_address(), *parsed, link});
    }
  }
}

}  // namespace warpseal::config
