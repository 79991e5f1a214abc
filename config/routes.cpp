#include "config/routes.h"

#include <set>

#include "common/limits.h"
#include "config/ports.h"

namespace warpseal::config {
namespace {

struct Place {
  PortConfig* port;
  LinkIndex link;
};

// The links on which the setting's address lies, among those that `port` and `vlan` allow.
std::vector<Place> places_of(const Setting& setting, const Group& group, Config& config) {
  constexpr std::array<std::string_view, 2> kPorts{"plain", "cipher"};
  const Address address = setting.host_address();
  std::vector<PortConfig*> ports;
  for (PortConfig& port : config.ports) ports.push_back(&port);
  if (const auto port = group.find("port")) ports = {ports[port->choice(kPorts)]};
  const auto vlan = group.find("vlan");

  std::vector<Place> places;
  std::vector<Place> outside;  // of their subnets
  for (PortConfig* port : ports) {
    for (size_t i = 0; i < port->links.size(); ++i) {
      const Link& link = port->links[i];
      if (vlan && link.vlan != (vlan->is_zero() ? Vlan{} : read_vlan(*vlan))) continue;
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
                          "is on the link all the same, add port = \"cipher\"; or \"plain\"");
  }
  if (address.is_link_local() && places.size() > 1) {
    throw setting.finding(to_string(address) + " could be on several links",
                          "add port = \"cipher\"; or \"plain\", and vlan if that port has several");
  }
  return places;
}

}  // namespace

void read_routes(const Setting& setting, Config& config) {
  std::set<std::pair<const PortConfig*, Prefix>> taken;
  for (const PortConfig& port : config.ports) {
    for (const Route& route : port.routes) taken.emplace(&port, route.to);
  }
  for (const Setting& entry : setting.entries(limits::kRoutes)) {
    const Group group(entry, {"to", "via", "port", "vlan"});
    const Setting to = group.require("to", "\"0.0.0.0/0\"");
    const Setting via = group.require("via", "\"192.0.2.254\"");
    const Prefix subnet = to.subnet();
    for (const auto [port, link] : places_of(via, group, config)) {
      if (!taken.emplace(port, subnet).second) {
        throw to.finding("that port already has a route to " + to_string(subnet), "remove one");
      }
      port->routes.push_back({subnet, via.host_address(), link});
    }
  }
}

void read_neighbours(const Setting& setting, Config& config) {
  std::set<std::pair<const PortConfig*, Neighbour>> taken;
  for (const Setting& entry : setting.entries(limits::kNeighbours / 2)) {
    const Group group(entry, {"address", "mac", "port", "vlan"});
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
