#include "config/network.h"

#include <algorithm>
#include <regex>
#include <set>

#include "common/limits.h"

namespace warpseal::config {
namespace {

std::string device_name(const PortConfig& port) {
  return port.device.substr(0, port.device.find(','));
}

// DPDK finds a PCI device only by its full, lower-case address.
void read_device(const Setting& setting, PortConfig& port) {
  static const std::regex kPciAddress("([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\\.[0-7]");
  static const std::regex kVirtualName("[a-z][a-z0-9]*_[a-z0-9_.-]+");
  port.device = trimmed(setting.text());
  const std::string name = lower_case(device_name(port));
  const std::string arguments = port.device.substr(name.size());
  const bool plausible = name.size() < 64;
  std::smatch parts;
  port.is_pci = plausible && std::regex_match(name, parts, kPciAddress);
  if (!port.is_pci && !(plausible && std::regex_match(name, kVirtualName))) {
    throw setting.finding(in_quotes(port.device) + " is not a DPDK device",
                          "give a PCI address such as \"0000:3b:00.0\", or for a Linux interface "
                          "\"net_af_packet0,iface=eth0\"");
  }
  port.device = (port.is_pci && !parts[1].matched ? "0000:" : "") + name + arguments;
}

void read_addresses(const Setting& setting, PortConfig& port) {
  std::set<Prefix> subnets;
  for (const Setting& entry : setting.entries(limits::kPortAddresses)) {
    const Prefix own = entry.prefix();
    const uint32_t host = own.address.bits & ~own.mask();
    const bool names_subnet = own.length < 31 && (host == 0 || host == ~own.mask());
    if (!own.address.is_unicast() || names_subnet || entry.text().find('/') == std::string::npos) {
      throw entry.finding(
          in_quotes(entry.text()) + " is not a host's address with its prefix length",
          "write the gateway's own address, as in \"10.1.0.1/24\"");
    }
    port.addresses.push_back(own);
    if (subnets.insert(own.network()).second) port.routes.push_back({own.network(), std::nullopt});
  }
  if (port.addresses.empty())
    throw setting.finding("it is empty", "add \"10.1.0.1/24\" or the like");
}

void read_port(const Setting& setting, PortConfig& port) {
  const Group group(setting, {"device", "addresses", "mtu", "queues"});
  read_device(group.require("device", "\"0000:3b:00.0\""), port);
  read_addresses(group.require("addresses", "[\"10.1.0.1/24\"]"), port);
  if (const auto mtu = group.find("mtu"))
    port.mtu = mtu->number(limits::kLeastMtu, limits::kMostMtu);
  if (const auto queues = group.find("queues")) port.queues = queues->number(1, limits::kLanes);
}

void read_ports(const Setting& setting, Config& config) {
  const Group ports(setting, {"plain", "cipher"});
  constexpr std::string_view kExample = "{ device = \"...\"; addresses = [\"...\"]; }";
  read_port(ports.require("plain", kExample), config.plain);
  const Setting cipher = ports.require("cipher", kExample);
  read_port(cipher, config.cipher);
  if (device_name(config.plain) == device_name(config.cipher)) {
    throw cipher.finding("both ports are " + in_quotes(device_name(config.plain)),
                         "give each its own device; virtual ones differ in their number, as in "
                         "net_af_packet0 and net_af_packet1");
  }
}

// The ports on whose link the setting's address lies.
std::vector<PortConfig*> ports_next_to(const Setting& setting, Config& config) {
  const Ipv4 address = setting.host_address();
  std::vector<PortConfig*> ports;
  for (PortConfig* port : {&config.plain, &config.cipher}) {
    bool on_link = false;
    for (const Prefix own : port->addresses) {
      if (own.address == address) {
        throw setting.finding(to_string(address) + " is the gateway itself", "name a neighbour");
      }
      on_link |= own.contains(address);
    }
    if (on_link) ports.push_back(port);
  }
  if (ports.empty()) {
    throw setting.finding(to_string(address) + " is in no port's subnet",
                          "name a direct neighbour, or give a port an address in its subnet");
  }
  return ports;
}

void read_routes(const Setting& setting, Config& config) {
  std::set<std::pair<const PortConfig*, Prefix>> taken;
  for (const PortConfig* port : {&config.plain, &config.cipher}) {
    for (const Route& route : port->routes) taken.emplace(port, route.to);
  }
  for (const Setting& entry : setting.entries(limits::kRoutes)) {
    const Group group(entry, {"to", "via"});
    const Setting to = group.require("to", "\"0.0.0.0/0\"");
    const Setting via = group.require("via", "\"192.0.2.254\"");
    const Route route{to.subnet(), via.host_address()};
    for (PortConfig* port : ports_next_to(via, config)) {
      if (!taken.emplace(port, route.to).second) {
        throw to.finding("that port already has a route to " + to_string(route.to), "remove one");
      }
      port->routes.push_back(route);
    }
  }
}

void read_neighbours(const Setting& setting, Config& config) {
  std::set<Ipv4> taken;
  for (const Setting& entry : setting.entries(limits::kNeighbours / 2)) {
    const Group group(entry, {"address", "mac"});
    const Setting address = group.require("address", "\"192.0.2.2\"");
    const Setting mac = group.require("mac", "\"02:00:00:00:00:01\"");
    const auto parsed = parse_mac(trimmed(mac.text()));
    if (!parsed || !is_unicast(*parsed)) {
      throw mac.finding(in_quotes(mac.text()) + " is not a host's MAC address",
                        "write it as \"02:00:00:00:00:01\"");
    }
    if (!taken.insert(address.host_address()).second) {
      throw address.finding("that neighbour is listed twice", "remove one");
    }
    for (PortConfig* port : ports_next_to(address, config)) {
      port->neighbours.push_back({address.host_address(), *parsed});
    }
  }
}

}  // namespace

bool read_network(const Group& root, Findings& findings, Config& config) {
  const auto ports = [&] {
    read_ports(root.require("ports", "{ plain = {...}; cipher = {...}; }"), config);
  };
  if (!findings.attempt(ports)) return false;
  if (const auto neighbours = root.find("neighbours")) {
    findings.attempt([&] { read_neighbours(*neighbours, config); });
  }
  const auto routes = root.find("routes");
  return !routes || findings.attempt([&] { read_routes(*routes, config); });
}

}  // namespace warpseal::config
