#include "config/devices.h"

#include <bit>
#include <regex>

namespace warpseal::config {
namespace {

// DPDK finds a NIC only by its full, lower-case address.
std::string read_device(const Setting& setting) {
  static const std::regex kPciAddress("([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\\.[0-7]");
  static const std::regex kOtherName(
      "[a-z][a-z0-9]*_[a-z0-9_.-]+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}");
  const std::string device(trimmed(setting.logged_text(limits::kTextBytes)));
  const std::string name = lower_case(name_of_device(device));
  const bool plausible = name.size() < 64;
  std::smatch parts;
  const bool is_pci = plausible && std::regex_match(name, parts, kPciAddress);
  if (!is_pci && !(plausible && std::regex_match(name, kOtherName))) {
    throw setting.finding(in_quotes(device) + " is not a DPDK device",
                          "give a PCI address such as \"0000:3b:00.0\", or for a Linux interface "
                          "\"net_af_packet0,iface=eth0\"");
  }
  return (is_pci && !parts[1].matched ? "0000:" : "") + name + device.substr(name.size());
}

void read_bond(const Group& group, const Setting& members, PortConfig& port) {
  if (const auto device = group.find("device")) {
    throw device->finding("the port has members", "remove it, or list it among them");
  }
  const Setting mode = group.require("bond", "\"lacp\"");
  port.bond = static_cast<BondMode>(mode.choice(kBondModeNames));
  for (const Setting& entry : members.entries(limits::kBondMembers)) {
    const std::string& member = port.members.emplace_back(read_device(entry));
    if (!is_nic(member) && !is_af_packet(member)) {
      throw entry.finding(in_quotes(name_of_device(member)) + " cannot be in a bond",
                          "use NICs, or for Linux interfaces net_af_packet");
    }
    if (is_nic(member) != port.has(is_nic)) {
      throw entry.finding("the bond has both NICs and Linux interfaces", "use one kind");
    }
  }
  if (port.members.empty()) throw members.finding("it is empty", "list the bond's devices");
  constexpr uint16_t kMtuOfAfPacket = 1500;  // the bonding driver resets the interfaces to it
  if (port.has(is_af_packet) && port.mtu > kMtuOfAfPacket) {
    throw group.require("mtu", "").finding(
        fmt::format("a bond of Linux interfaces has an MTU of at most {}", kMtuOfAfPacket),
        "lower it, or make the bond in Linux and give its interface as the device");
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
  constexpr std::array<std::pair<std::string_view, const char*>, 6> kIgnoredBy{{
      {"net_af_packet", "set framecnt= in its device instead"},
      {"net_af_xdp", "remove it"},
      {"net_memif", "set rsize= in the client's device instead"},
      {"net_null", "remove it"},
      {"net_pcap", "remove it"},
      {"net_tap", "set the interface's txqueuelen instead"},
  }};
  for (const auto& [driver, remedy] : kIgnoredBy) {
    if (!port.devices().front().starts_with(driver)) continue;
    setting.findings().warn(setting.finding(fmt::format("{} ignores it", driver), remedy));
  }
}

}  // namespace

void read_devices(const Group& group, PortConfig& port) {
  if (const auto members = group.find("members")) {
    read_bond(group, *members, port);
  } else if (const auto bond = group.find("bond")) {
    throw bond->finding("the port has no members",
                        "write members = [\"0000:3b:00.0\", \"0000:3b:00.1\"]; in place of device");
  } else {
    port.device = read_device(group.require("device", "\"0000:3b:00.0\""));
  }
  if (const auto queues = group.find("queues")) port.queues = queues->number(1, limits::kLanes);
  if (const auto descriptors = group.find("descriptors")) read_descriptors(*descriptors, port);
}

}  // namespace warpseal::config
