// What a DPDK device string, such as "net_af_packet0,iface=eth0", says of the device.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace warpseal {

// Without its arguments.
inline std::string name_of_device(std::string_view device) {
  return std::string(device.substr(0, device.find(',')));
}

// A virtual device's name begins with its driver's, a VMBus device's is a UUID.
enum class Bus : uint8_t { kVirtual, kPci, kVmbus };
inline Bus bus_of(std::string_view device) {
  const std::string name = name_of_device(device);
  if (name.empty() || name.find('_') != std::string::npos) return Bus::kVirtual;
  return name.find(':') != std::string::npos ? Bus::kPci : Bus::kVmbus;
}
inline bool is_nic(std::string_view device) {
  return bus_of(device) != Bus::kVirtual;
}
inline bool is_af_packet(std::string_view device) {
  return device.starts_with("net_af_packet");
}
inline bool is_af_xdp(std::string_view device) {
  return device.starts_with("net_af_xdp");
}

enum class BondMode : uint8_t { kLacp, kActiveBackup };
inline constexpr std::array<std::string_view, 2> kBondModeNames{"lacp", "active-backup"};

struct DeviceArgument {
  std::string key;
  std::string value;
};

inline std::vector<DeviceArgument> arguments_of(std::string_view device) {
  std::vector<DeviceArgument> arguments;
  for (size_t comma = device.find(','); comma != std::string_view::npos;) {
    device.remove_prefix(comma + 1);
    comma = device.find(',');
    const std::string_view pair = device.substr(0, comma);
    const size_t equals = pair.find('=');
    if (equals == std::string_view::npos) continue;
    arguments.push_back(
        {std::string(pair.substr(0, equals)), std::string(pair.substr(equals + 1))});
  }
  return arguments;
}

// As the drivers read it: the last one counts.
inline std::optional<std::string> argument_of(std::string_view device, std::string_view key) {
  std::optional<std::string> value;
  for (const DeviceArgument& argument : arguments_of(device)) {
    if (argument.key == key) value = argument.value;
  }
  return value;
}

// The driver looks for these words anywhere in a value.
inline bool argument_has(std::string_view device, std::string_view key, std::string_view word) {
  return argument_of(device, key).value_or("").find(word) != std::string::npos;
}
inline bool is_memif_server(std::string_view device) {
  return device.starts_with("net_memif") &&
         (argument_has(device, "role", "server") || argument_has(device, "role", "master"));
}
// Only a client heeds it.
inline bool asks_for_zero_copy(std::string_view device) {
  return device.starts_with("net_memif") && argument_has(device, "zero-copy", "yes");
}

struct InterfaceUse {
  std::string name;
  bool receives = false;
  bool transmits = false;
};

// The interfaces that the device shares with Linux, each once. net_tap makes its own, and has none.
inline std::vector<InterfaceUse> linux_interfaces_of(std::string_view device) {
  const std::string_view name = device.substr(0, device.find(','));
  const std::string_view kind = name.substr(name.find('_') + 1);  // after "net" or "eth"
  if (!kind.starts_with("af_packet") && !kind.starts_with("af_xdp") && !kind.starts_with("pcap")) {
    return {};
  }
  std::vector<InterfaceUse> uses;
  for (const DeviceArgument& argument : arguments_of(device)) {
    const std::string& key = argument.key;
    const bool receives = key == "iface" || key == "rx_iface" || key == "rx_iface_in";
    const bool transmits = key == "iface" || key == "tx_iface";
    if (!receives && !transmits) continue;
    auto use = std::ranges::find(uses, argument.value, &InterfaceUse::name);
    if (use == uses.end()) use = uses.insert(use, InterfaceUse{argument.value});
    use->receives |= receives;
    use->transmits |= transmits;
  }
  return uses;
}
inline std::vector<InterfaceUse> linux_interfaces_of(std::span<const std::string> devices) {
  std::vector<InterfaceUse> uses;
  for (const std::string& device : devices) {
    std::ranges::move(linux_interfaces_of(device), std::back_inserter(uses));
  }
  return uses;
}

}  // namespace warpseal
