#include "config/ports.h"

#include <algorithm>
#include <array>
#include <bit>
#include <regex>

#include "common/limits.h"
#include "config/vrfs.h"

namespace warpseal::config {
namespace {

// DPDK finds a PCI device only by its full, lower-case address.
void read_device(const Setting& setting, PortConfig& port) {
  static const std::regex kPciAddress("([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\\.[0-7]");
  static const std::regex kVirtualName("[a-z][a-z0-9]*_[a-z0-9_.-]+");
  port.device = trimmed(setting.logged_text(limits::kTextBytes));
  const std::string name = lower_case(port.device_name());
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

Prefix read_port_address(const Setting& setting, const PortConfig& port) {
  const Prefix own = read_own_address(setting);
  if (own.address.is_ipv6 && port.mtu < limits::kMinIpv6Mtu) {
    throw setting.finding(fmt::format("IPv6 needs an MTU of {}", limits::kMinIpv6Mtu),
                          "raise the port's mtu");
  }
  return own;
}

// From the settings of the port itself, or of one of its subinterfaces.
void read_link(const Group& group, const Config& config, PortConfig& port) {
  const Setting addresses = group.require("addresses", "[\"10.1.0.1/24\"]");
  const auto vlan = group.find("vlan");
  const auto index = static_cast<LinkIndex>(port.links.size());
  Link link{vlan ? read_vlan(*vlan) : Vlan{}, {}};
  if (std::ranges::count(port.links, link.vlan, &Link::vlan) != 0) {
    throw vlan.value_or(addresses).finding("the port already has addresses with these tags",
                                           "merge them, or set another vlan");
  }
  link.vrf = read_vrf_of(group, config).value_or(VrfId::kMain);
  if (const auto vrf = group.find("vrf"); vrf && port.role == Role::kCipher) {
    throw vrf->finding("all VRFs share the cipher side", "remove it, and set vrf on the tunnels");
  }
  size_t room = limits::kPortAddresses;
  for (const Link& other : port.links) room -= other.addresses.size();
  for (const Setting& entry : addresses.entries(room)) {
    const Prefix own = link.addresses.emplace_back(read_port_address(entry, port));
    if (own.address.is_link_local()) continue;
    const auto known = std::ranges::find_if(port.routes, [&](const Route& route) {
      return route.to == own.network() &&
             (route.link == index || port.links[route.link].vrf == link.vrf);
    });
    if (known == port.routes.end()) {
      port.routes.push_back({own.network(), std::nullopt, index});
    } else if (known->link != index) {
      throw entry.finding(to_string(own.network()) + " is already on another VLAN",
                          "give each VLAN its own subnet");
    }
  }
  if (link.addresses.empty()) {
    throw addresses.finding("it is empty", "add \"10.1.0.1/24\" or the like");
  }
  port.links.push_back(link);
}

uint16_t read_tag_type(const Setting& setting) {
  const uint64_t type = setting.is_number() ? setting.number(0, UINT16_MAX) : 0;
  if (type == 0x88a8 || type == 0x8100 || type == 0x9100) return type;
  throw setting.finding("it is not a VLAN tag type",
                        "write 0x88a8, 0x8100 or 0x9100, without quotes");
}

void read_host_port(const Group& group, PortConfig& port) {
  if (const auto name = group.find("host_interface")) port.host_interface = read_linux_name(*name);
  if (const auto rate = group.find("host_rate")) {
    port.host_rate = rate->number(1, limits::kMaxHostPacketsPerSecond);
    if (!port.host_interface) {
      rate->findings().warn(
          rate->finding("the port has no host_interface", "add one, or remove this"));
    }
  }
}

void read_descriptors(const Setting& setting, PortConfig& port) {
  const uint64_t count = setting.number(limits::kMinDescriptors, limits::kMaxDescriptors);
  if (!std::has_single_bit(count)) {
    throw setting.finding(
        fmt::format("{} is not a power of two", count),
        fmt::format("write {} or {}", std::bit_floor(count), std::bit_ceil(count)));
  }
  port.descriptors = count;
  constexpr std::array<std::pair<std::string_view, const char*>, 5> kIgnoredBy{{
      {"net_af_packet", "set framecnt= in its device instead"},
      {"net_memif", "set rsize= in the client's device instead"},
      {"net_null", "remove it"},
      {"net_pcap", "remove it"},
      {"net_tap", "set the interface's txqueuelen instead"},
  }};
  for (const auto& [driver, remedy] : kIgnoredBy) {
    if (!port.device.starts_with(driver)) continue;
    setting.findings().warn(setting.finding(fmt::format("{} ignores it", driver), remedy));
  }
}

void read_port(const Setting& setting, bool needs_addresses, const Config& config,
               PortConfig& port) {
  const Group group(setting,
                    {"device", "addresses", "vlan", "vrf", "subinterfaces", "outer_tag_type", "mtu",
                     "queues", "descriptors", "host_interface", "host_rate", "announce"});
  read_device(group.require("device", "\"0000:3b:00.0\""), port);
  if (const auto mtu = group.find("mtu")) port.mtu = mtu->number(limits::kMinMtu, limits::kMaxMtu);
  if (const auto queues = group.find("queues")) port.queues = queues->number(1, limits::kLanes);
  if (const auto descriptors = group.find("descriptors")) read_descriptors(*descriptors, port);
  if (const auto announce = group.find("announce")) port.announces = announce->boolean();
  read_host_port(group, port);

  const auto list = group.find("subinterfaces");
  const auto others = list ? list->entries(limits::kPortAddresses) : std::vector<Setting>();
  if (group.find("addresses") || group.find("vlan") || group.find("vrf") ||
      (needs_addresses && others.empty())) {
    read_link(group, config, port);
  }
  for (const Setting& entry : others)
    read_link(Group(entry, {"vlan", "vrf", "addresses"}), config, port);
  if (const auto type = group.find("outer_tag_type")) {
    for (Link& link : port.links) link.outer_tag_type = read_tag_type(*type);
  }
}

}  // namespace

Prefix read_own_address(const Setting& setting) {
  const Prefix own = setting.prefix();
  const uint32_t mask = own.address.is_ipv6 ? 0 : own.mask();
  const uint32_t host = own.address.ipv4().bits & ~mask;
  const bool names_subnet = !own.address.is_ipv6 && own.length < 31 && (host == 0 || host == ~mask);
  if (!own.address.is_unicast() || names_subnet || setting.text().find('/') == std::string::npos) {
    throw setting.finding(
        in_quotes(setting.text()) + " is not a host's address with its prefix length",
        "write the gateway's own address, as in \"10.1.0.1/24\"");
  }
  return own;
}

std::string read_linux_name(const Setting& setting) {
  static const std::regex kName("[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}");
  std::string name(trimmed(setting.text()));
  if (name.size() <= 15 && std::regex_match(name, kName)) return name;
  throw setting.finding(in_quotes(setting.text()) + " is not a name for a Linux interface",
                        "use up to 15 letters, digits, dots and dashes, as in \"ws-cipher\"");
}

Vlan read_vlan(const Setting& setting) {
  const std::vector<Setting> ids = setting.entries(2);
  if (ids.empty()) throw setting.finding("it is empty", "write 100, or [10, 100] for two tags");
  const auto id = [](const Setting& entry) { return static_cast<uint16_t>(entry.number(1, 4094)); };
  return {ids.size() == 2 ? id(ids[0]) : uint16_t{0}, id(ids.back())};
}

Setting read_ports(const Setting& setting, Config& config) {
  const Group ports(setting, {"plain", "cipher"});
  constexpr std::string_view kExample = "{ device = \"...\"; addresses = [\"...\"]; }";
  Setting plain = ports.require("plain", kExample);
  read_port(plain, false, config, config.ports[kPlainPort]);
  const Setting cipher = ports.require("cipher", kExample);
  read_port(cipher, true, config, config.ports[kCipherPort]);
  if (config.ports[kPlainPort].device_name() == config.ports[kCipherPort].device_name()) {
    throw cipher.finding("both ports are " + in_quotes(config.ports[kPlainPort].device_name()),
                         "give each its own device; virtual ones differ in their number, as in "
                         "net_af_packet0 and net_af_packet1");
  }
  const auto shared = config.ports[kPlainPort].linux_interface();
  if (shared && shared == config.ports[kCipherPort].linux_interface() &&
      std::ranges::all_of(config.ports, &PortConfig::is_af_packet)) {
    cipher.findings().warn(cipher.finding(
        fmt::format("both ports use the interface {}, so traffic may not pass", in_quotes(*shared)),
        "give each port its own interface"));
  }
  if ((config.ports[kPlainPort].is_pci || config.ports[kCipherPort].is_pci) &&
      !config.dpdk.hugepages.value_or(true)) {
    const PortConfig& nic =
        config.ports[kPlainPort].is_pci ? config.ports[kPlainPort] : config.ports[kCipherPort];
    throw setting.finding(in_quotes(nic.device_name()) + " is a NIC, which needs hugepages",
                          "remove dpdk.hugepages = false");
  }
  if (config.ports[kPlainPort].host_interface &&
      config.ports[kPlainPort].host_interface == config.ports[kCipherPort].host_interface) {
    throw cipher.finding("both ports have the same host_interface", "give each its own");
  }
  return plain;
}

void check_plain_port(const Setting& plain, const Config& config) {
  const std::vector<Link>& links = config.ports[kPlainPort].links;
  if (config.is_layer2()) {
    if (config.ports[kPlainPort].is_af_packet()) {
      plain.findings().warn(
          plain.finding("net_af_packet changes the type of outer VLAN tags to 0x8100",
                        "use \"net_pcap0,iface=...\", so that every frame crosses unchanged"));
    }
    if (links.empty() && !config.ports[kPlainPort].host_interface) return;
    throw plain.finding("a layer-2 tunnel carries all of this port's frames",
                        "remove its addresses and VLANs, and its host_interface");
  }
  if (links.empty()) throw plain.finding("it has no address", "add addresses = [\"10.1.0.1/24\"];");
  for (const auto& [version, name] : {std::pair(kAllIpv4, "IPv4"), std::pair(kAllIpv6, "IPv6")}) {
    const std::array all{version};
    const auto has_address = [&](const Link& link) { return share_a_version(link.addresses, all); };
    const auto tunnel = std::ranges::find_if(config.tunnels, [&](const TunnelConfig& candidate) {
      return !candidate.interface && share_a_version(candidate.local_subnets, all);
    });
    if (tunnel == config.tunnels.end() || std::ranges::any_of(links, has_address)) continue;
    plain.findings().warn(
        plain.finding(fmt::format("it has no {} address, which the tunnel {} needs", name,
                                  in_quotes(tunnel->name)),
                      "add one to its addresses"));
  }
}

}  // namespace warpseal::config
