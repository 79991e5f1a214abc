#include "config/ports.h"

#include <algorithm>
#include <array>
#include <regex>

#include "common/limits.h"
#include "config/devices.h"
#include "config/vrfs.h"

namespace warpseal::config {
namespace {

constexpr std::array<std::string_view, 2> kRoleNames{"plain", "cipher"};

std::optional<Role> role_named(std::string_view name) {
  const auto* found = std::ranges::find(kRoleNames, name);
  if (found == kRoleNames.end()) return std::nullopt;
  return static_cast<Role>(found - kRoleNames.begin());
}

std::optional<Role> read_role(const Group& group) {
  const auto role = group.find("role");
  return role ? std::optional(static_cast<Role>(role->choice(kRoleNames))) : std::nullopt;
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
void read_link(const Group& group, Role role, const Config& config, PortConfig& port) {
  const Setting addresses = group.require("addresses", "[\"10.1.0.1/24\"]");
  const auto vlan = group.find("vlan");
  const auto index = static_cast<LinkIndex>(port.links.size());
  Link link{vlan ? read_vlan(*vlan) : Vlan{}, {}};
  link.role = role;
  if (std::ranges::count(port.links, link.vlan, &Link::vlan) != 0) {
    throw vlan.value_or(addresses).finding("the port already has addresses with these tags",
                                           "merge them, or set another vlan");
  }
  link.vrf = read_vrf_of(group, config).value_or(VrfId::kMain);
  if (const auto vrf = group.find("vrf"); vrf && role == Role::kCipher) {
    throw vrf->finding("all VRFs share the cipher side", "remove it, and set vrf on the tunnels");
  }
  size_t room = limits::kPortAddresses;
  for (const Link& other : port.links) room -= other.addresses.size();
  for (const Setting& entry : addresses.entries(room)) {
    const Prefix own = link.addresses.emplace_back(read_port_address(entry, port));
    if (own.address.is_link_local()) continue;
    const auto known = std::ranges::find_if(port.routes, [&](const Route& route) {
      return route.to == own.network() &&
             (route.link == index || port.vrf_of(port.links[route.link]) == port.vrf_of(link));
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

// Frames with tags of no link count as the port's, so a port with both roles is not trusted.
void settle_roles(PortConfig& port) {
  if (port.links.empty()) return;
  const bool has_cipher = std::ranges::count(port.links, Role::kCipher, &Link::role) != 0;
  port.role = has_cipher ? Role::kCipher : Role::kPlain;
  for (Link& link : port.links) {
    if (link.role == port.role) link.role.reset();
  }
}

PortConfig read_port(const std::string& name, const Setting& setting, const Config& config) {
  const Group group(setting, {"device", "members", "bond", "role", "addresses", "vlan", "vrf",
                              "subinterfaces", "outer_tag_type", "mtu", "queues", "descriptors",
                              "host_interface", "host_rate", "announce"});
  const std::optional<Role> implied = role_named(name);
  const std::optional<Role> role = group.find("role") ? read_role(group) : implied;
  if (implied && role != implied) {
    throw group.require("role", "")
        .finding(fmt::format("the port is named {}", name),
                 "remove it, or give the port another name");
  }
  const auto require = [](std::optional<Role> known, const Setting& where) {
    if (known) return *known;
    throw where.finding("it has no role, which only the names plain and cipher imply",
                        "add role = \"plain\"; or role = \"cipher\";");
  };
  PortConfig port{name, role.value_or(Role::kPlain)};
  if (const auto mtu = group.find("mtu")) port.mtu = mtu->number(limits::kMinMtu, limits::kMaxMtu);
  read_devices(group, port);
  if (const auto announce = group.find("announce")) port.announces = announce->boolean();
  read_host_port(group, port);

  const auto list = group.find("subinterfaces");
  const auto others = list ? list->entries(limits::kPortAddresses) : std::vector<Setting>();
  if (group.find("addresses") || group.find("vlan") || group.find("vrf") ||
      (others.empty() && require(role, setting) == Role::kCipher)) {
    read_link(group, require(role, setting), config, port);
  }
  for (const Setting& entry : others) {
    const Group link(entry, {"vlan", "role", "vrf", "addresses"});
    read_link(link, require(link.find("role") ? read_role(link) : role, entry), config, port);
  }
  if (const auto type = group.find("outer_tag_type")) {
    for (Link& link : port.links) link.outer_tag_type = read_tag_type(*type);
  }
  settle_roles(port);
  return port;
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

std::vector<Setting> read_ports(const Setting& setting, Config& config) {
  auto members = setting.members(limits::kPorts, "{ plain = {...}; cipher = {...}; }");
  // Their order in the file has never mattered, so a reload may change it.
  if (members.size() == 2 && members[0].first == "cipher" && members[1].first == "plain") {
    std::swap(members[0], members[1]);
  }
  std::vector<PortConfig> ports;
  std::vector<Setting> settings;
  for (const auto& [name, member] : members) {
    if (name.size() > limits::kNameBytes) {
      throw member.finding(fmt::format("its name has over {} bytes", limits::kNameBytes),
                           "shorten it");
    }
    ports.push_back(read_port(name, member, config));
    settings.push_back(member);
  }
  for (const std::string_view side : kRoleNames) {
    const auto serves = [&](const PortConfig& port) { return port.serves(*role_named(side)); };
    if (std::ranges::any_of(ports, serves)) continue;
    throw setting.finding(
        fmt::format("no port or subinterface has the role {}", side),
        fmt::format("add {} = {{ device = \"...\"; addresses = [\"...\"]; }};", side));
  }
  config.ports = std::move(ports);
  return settings;
}

}  // namespace warpseal::config
