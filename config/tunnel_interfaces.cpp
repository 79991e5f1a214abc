#include "config/tunnel_interfaces.h"

#include "config/ports.h"

namespace warpseal::config {

TunnelInterface InterfaceReader::read(const Setting& setting, VrfId vrf) {
  const Group group(setting, {"name", "addresses", "strict_reverse_path"});
  if (++count_ > limits::kTunnelInterfaces) {
    throw setting.finding(
        fmt::format("over {} tunnels have an interface", limits::kTunnelInterfaces),
        "give the others local_subnets and remote_subnets instead");
  }
  const Setting name = group.require("name", "\"ws-cloud1\"");
  TunnelInterface interface {
    read_linux_name(name)
  };
  names_.claim(interface.name, name, "this name", "give each interface its own");
  if (std::ranges::count(config_.ports, interface.name, &PortConfig::host_interface) != 0) {
    throw name.finding("a port's host_interface has this name", "give each interface its own");
  }
  if (const auto addresses = group.find("addresses")) {
    for (const Setting& entry : addresses->entries(limits::kInterfaceAddresses)) {
      interface.addresses.push_back(read_address(entry, vrf));
    }
  }
  if (const auto strict = group.find("strict_reverse_path")) {
    interface.checks_reverse_path = strict->boolean();
  }
  return interface;
}

Prefix InterfaceReader::read_address(const Setting& setting, VrfId vrf) const {
  const Prefix own = read_own_address(setting);
  for (const PortConfig& port : config_.ports) {
    const auto has_it = [&](const Link& link) { return link.vrf == vrf && link.owns(own.address); };
    if (std::ranges::any_of(port.links, has_it)) {
      throw setting.finding(
          fmt::format("the {} port has {} already", port.name, to_string(own.address)),
          "give the interface an address of its own, or none");
    }
  }
  return own;
}

}  // namespace warpseal::config
