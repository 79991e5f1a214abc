#include "daemon/gateway/port_setup.h"

#include <set>

#include "pipeline/io/ethtool.h"
#include "pipeline/net/host_traffic.h"
#include "pipeline/net/ndp.h"

namespace warpseal {
namespace {

std::string with_defaults(const std::string& device, FrameRoom room) {
  const auto lacks = [&](auto... keys) { return (!argument_of(device, keys) && ...); };
  // The places of its ring are made as large as the buffers, which the driver trusts them to fit.
  if (is_af_packet(device) && lacks("framesz", "blocksz")) {
    const size_t bytes = room.bytes / 1024 * 1024;
    return fmt::format("{},framesz={},blocksz={}", device, bytes, 4 * bytes);
  }
  // Linux would keep the frames of the interface's other queues.
  if (is_af_xdp(device) && lacks("start_queue", "queue_count")) {
    const unsigned queues = Ethtool(argument_of(device, "iface").value_or("")).combined_queues();
    if (queues > 1) return fmt::format("{},queue_count={}", device, queues);
  }
  return device;
}

}  // namespace

PortSettings settings_of(const PortConfig& port) {
  PortSettings settings{.device = port.device,
                        .mtu = port.mtu,
                        .queues = port.queues,
                        .descriptors = port.descriptors,
                        .bond = port.bond,
                        .members = port.members};
  for (const Link& link : port.links) {
    if (!link.vlan.is_tagged()) continue;
    settings.vlans.push_back(link.vlan.first_id());
    settings.tags = std::max(settings.tags, 1U);
    if (link.vlan.outer == 0) continue;
    settings.tags = 2;
    // Linux allows one 802.1Q tag beyond the MTU, if that tag comes first.
    const size_t counted = link.outer_tag_type == ethernet::kTypeVlan ? 1 : 2;
    settings.tag_bytes = std::max<uint16_t>(settings.tag_bytes, counted * ethernet::kTagBytes);
  }
  if (port.links.empty()) {  // layer 2 carries any tags
    settings.tags = 2;
    for (uint16_t id = 1; id < Vlan::kIdMask; ++id) settings.vlans.push_back(id);
  }
  return settings;
}

std::vector<std::string> devices_of(const Config& config) {
  std::vector<std::string> devices;
  for (const PortConfig& port : config.ports) {
    for (const std::string& device : port.devices()) {
      devices.push_back(with_defaults(device, frame_room_for(config)));
    }
  }
  return devices;
}

// net_af_packet ignores `mtu`, and passes any frame that fits its ring.
FrameRoom frame_room_for(const Config& config) {
  if (config.has(is_af_xdp)) return FrameRoom::for_xdp();
  if (config.has(is_af_packet)) return limits::kMaxMtu;
  return std::ranges::max_element(config.ports, {}, &PortConfig::mtu)->mtu;
}

Port::RxMode rx_mode_for(const Topology::PortInfo& port) {
  const Interface& first = port.interfaces.front();
  if (first.is_layer2()) return Port::RxMode::kPromiscuous;
  return first.accepts_ipv6 || port.host != nullptr ? Port::RxMode::kMulticast : Port::RxMode::kOwn;
}

std::vector<Mac> multicast_groups_of(const Topology::PortInfo& port) {
  std::set<Mac> groups;
  const auto join = [&](std::initializer_list<const char*> addresses) {
    for (const char* text : addresses)
      groups.insert(group_mac_of(parse_address(text).value()).value());
  };
  const bool has_ipv6 = port.interfaces.front().accepts_ipv6;
  if (has_ipv6) groups.insert(ndp::mac_of_group(ndp::kAllNodes));
  for (const Interface& interface : port.interfaces) {
    for (const auto& [own, length] : interface.link.addresses) {
      if (own.is_ipv6) groups.insert(ndp::mac_of_group(ndp::solicited_group_of(own)));
    }
  }
  if (port.host != nullptr) {
    join({"224.0.0.1", "224.0.0.18"});  // IGMP's queries, and VRRP
    if (has_ipv6) join({"ff02::12"});
    if (port.carries_ospf) join({"224.0.0.5", "224.0.0.6"});
    if (port.carries_ospf && has_ipv6) join({"ff02::5", "ff02::6"});
  }
  return {groups.begin(), groups.end()};
}

}  // namespace warpseal
