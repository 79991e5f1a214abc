#include "config/topology.h"

#include <set>

namespace warpseal::config {
namespace {

void check_devices(std::span<const Setting> settings, const Config& config) {
  std::map<std::string, const PortConfig*> devices;
  std::map<std::string, const PortConfig*> interfaces;
  std::set<std::string> host_interfaces;
  size_t bonds = 0;
  for (size_t id = 0; id < settings.size(); ++id) {
    const PortConfig& port = config.ports[id];
    const Setting& setting = settings[id];
    for (const std::string& device : port.devices()) {
      const std::string name = name_of_device(device);
      if (const auto [user, is_new] = devices.emplace(name, &port); !is_new) {
        throw setting.finding(
            fmt::format("the port {} has {} already", user->second->name, in_quotes(name)),
            "give each its own device; virtual ones differ in their number, as in net_af_packet0 "
            "and net_af_packet1");
      }
      if (is_nic(device) && !config.dpdk.hugepages.value_or(true)) {
        throw setting.finding(in_quotes(name) + " is a NIC, which needs hugepages",
                              "remove dpdk.hugepages = false");
      }
      const auto interface = argument_of(device, "iface");
      if (is_af_packet(device) && interface && !interfaces.emplace(*interface, &port).second) {
        setting.findings().warn(setting.finding(
            fmt::format("two devices use the interface {}, so traffic may not pass",
                        in_quotes(*interface)),
            "give each its own interface, or use one port with a VLAN for each side"));
      }
    }
    bonds += port.bond ? 1 : 0;
    if (devices.size() + bonds > limits::kDevices) {
      throw setting.finding(fmt::format("there are over {} devices and bonds", limits::kDevices),
                            "use fewer members");
    }
    if (port.host_interface && !host_interfaces.insert(*port.host_interface).second) {
      throw setting.finding("another port has the same host_interface", "give each its own");
    }
    if (config.has(is_af_xdp) && port.mtu > limits::kMaxXdpMtu) {
      throw setting.finding(
          fmt::format("with net_af_xdp, no port's MTU can be over {}", limits::kMaxXdpMtu),
          "lower its mtu, or use net_af_packet instead");
    }
  }
}

void check_xdp(const Setting& setting, const PortConfig& port) {
  const auto differs = [&](const Link& link) {
    return port.vrf_of(link) != port.vrf_of(port.links[0]);
  };
  if (!port.has(is_af_xdp) || std::ranges::none_of(port.links, differs)) return;
  throw setting.finding(
      "net_af_xdp misses a VLAN tag that an offload has removed, so it cannot keep sides or VRFs "
      "apart",
      "use net_af_packet, or a port for each");
}

// Only the outer tag is the switch's. A stranger can add, change or omit an inner one.
void check_both_roles(const Setting& setting, const PortConfig& port) {
  if (!port.serves(Role::kPlain) || !port.serves(Role::kCipher)) return;
  std::map<uint16_t, Role> roles;
  for (const Link& link : port.links) {
    const Role role = port.role_of(link);
    if (roles.emplace(link.vlan.first_id(), role).first->second != role) {
      throw setting.finding(
          fmt::format("both sides are inside VLAN {}, where a stranger can choose the inner tag",
                      link.vlan.first_id()),
          "give the sides different outer tags");
    }
    if (role == Role::kPlain || link.vlan.is_tagged()) continue;
    setting.findings().warn(setting.finding(
        "the cipher side is untagged, so a stranger's tag can lead to the plain side",
        "give the cipher side a VLAN that is not the trunk's native one"));
  }
}

// Uplinks may share a subnet, since a tunnel's address chooses among them.
void check_addresses(std::span<const Setting> settings, const Config& config) {
  std::map<std::pair<VrfId, Prefix>, const PortConfig*> subnets;
  std::map<std::pair<VrfId, Address>, const PortConfig*> addresses;
  for (size_t id = 0; id < settings.size(); ++id) {
    const PortConfig& port = config.ports[id];
    const auto claim = [&](auto& owners, VrfId vrf, const auto& what) {
      const PortConfig* owner = owners.emplace(std::pair(vrf, what), &port).first->second;
      if (owner == &port) return;
      throw settings[id].finding(
          fmt::format("the port {} has {} already", owner->name, to_string(what)),
          "give each port its own, or make the two a bond");
    };
    for (const Link& link : port.links) {
      for (const Prefix& own : link.addresses) {
        if (own.address.is_link_local()) continue;
        claim(addresses, port.vrf_of(link), own.address);
        if (port.role_of(link) == Role::kPlain) claim(subnets, link.vrf, own.network());
      }
    }
  }
}

void check_layer2(const Setting& setting, const PortConfig& port, bool is_first) {
  if (!is_first) {
    throw setting.finding("a layer-2 tunnel has only one plain port", "remove one, or bond them");
  }
  if (port.has(is_af_packet) || port.has(is_af_xdp)) {
    setting.findings().warn(setting.finding(
        port.has(is_af_packet) ? "net_af_packet changes the type of outer VLAN tags to 0x8100"
                               : "net_af_xdp loses the VLAN tags that an offload has removed",
        "use \"net_pcap0,iface=...\", so that every frame crosses unchanged"));
  }
  if (port.links.empty() && !port.host_interface) return;
  throw setting.finding("a layer-2 tunnel carries all of this port's frames",
                        port.role == Role::kCipher
                            ? "give the tunnel a plain port of its own"
                            : "remove its addresses and VLANs, and its host_interface");
}

}  // namespace

void check_ports(std::span<const Setting> settings, const Config& config) {
  check_devices(settings, config);
  check_addresses(settings, config);
  for (size_t id = 0; id < settings.size(); ++id) {
    check_xdp(settings[id], config.ports[id]);
    check_both_roles(settings[id], config.ports[id]);
  }
}

void check_plain_side(std::span<const Setting> settings, const Config& config) {
  const Setting* first = nullptr;
  std::vector<Prefix> addresses;
  for (size_t id = 0; id < settings.size(); ++id) {
    const PortConfig& port = config.ports[id];
    if (!port.serves(Role::kPlain)) continue;
    if (config.is_layer2()) {
      check_layer2(settings[id], port, first == nullptr);
    } else if (port.links.empty()) {
      throw settings[id].finding("it has no address", "add addresses = [\"10.1.0.1/24\"];");
    }
    if (first == nullptr) first = &settings[id];
    for (const Link& link : port.links) {
      if (port.role_of(link) != Role::kPlain) continue;
      addresses.insert(addresses.end(), link.addresses.begin(), link.addresses.end());
    }
  }
  for (const auto& [version, name] : {std::pair(kAllIpv4, "IPv4"), std::pair(kAllIpv6, "IPv6")}) {
    const std::array all{version};
    const auto tunnel = std::ranges::find_if(config.tunnels, [&](const TunnelConfig& candidate) {
      return !candidate.interface && share_a_version(candidate.local_subnets, all);
    });
    if (first == nullptr || tunnel == config.tunnels.end() || share_a_version(addresses, all))
      continue;
    first->findings().warn(
        first->finding(fmt::format("it has no {} address, which the tunnel {} needs", name,
                                   in_quotes(tunnel->name)),
                       "add one to its addresses"));
  }
}

}  // namespace warpseal::config
