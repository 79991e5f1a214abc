// The Linux interfaces that ports use.
#include <fmt/format.h>

#include "daemon/gateway/port_setup.h"
#include "pipeline/io/ethtool.h"
#include "tools/cli/doctor/checks.h"

namespace warpseal::cli {
namespace {

Machine::Path interface_folder(const std::string& name) {
  return "sys/class/net/" + name;
}

// If it is in this network namespace.
std::optional<std::string> veth_peer_of(const Subject& of, const std::string& name) {
  const auto points_to = [&](const std::string& from, const std::string& to) {
    return of.machine.line_in(interface_folder(from) / "iflink") ==
           of.machine.line_in(interface_folder(to) / "ifindex");
  };
  for (const std::string& other : of.machine.names_in("sys/class/net")) {
    if (other != name && points_to(name, other) && points_to(other, name)) return other;
  }
  return std::nullopt;
}

void check_far_end(const Subject& of, const std::string& name, const std::string& driver) {
  const auto peer = driver == "veth" ? veth_peer_of(of, name) : std::nullopt;
  if (!peer) {
    of.report.expect(
        "offloads", false, Severity::kWarning,
        fmt::format("{} is a {} whose far end cannot be checked from here; TCP stalls if TSO "
                    "is on there",
                    name, driver),
        "ethtool -K PEER tx off  # on each sender's interface, in its network namespace");
    return;
  }
  const bool segments = Ethtool(*peer).has_any(
      {"tx-tcp-segmentation", "tx-tcp6-segmentation", "tx-udp-segmentation"});
  of.report.expect("offloads", !segments, Severity::kWarning,
                   fmt::format("{}, the far end of {}, has TSO {}", *peer, name,
                               segments ? "on, which sends frames longer than the MTU" : "off"),
                   "ethtool -K " + for_shell(*peer) + " tx off");
}

void check_offloads(const Subject& of, const std::string& name) {
  const Ethtool interface(name);
  const bool merges = interface.has_any({"rx-gro", "rx-lro"});
  const bool nic_merges = interface.has_any({"rx-gro-hw"});
  // These pass on what a sender on this machine has left for a NIC to cut into packets.
  constexpr std::array<std::string_view, 6> kVirtual{"bridge", "ipvlan",      "macvlan",
                                                     "netkit", "openvswitch", "veth"};
  const std::string driver = interface.driver();
  const bool is_virtual = std::ranges::count(kVirtual, driver) != 0;
  if (merges || nic_merges || !is_virtual) {
    of.report.expect("offloads", !merges && !nic_merges, Severity::kWarning,
                     name + (merges || nic_merges ? " has GRO or LRO on, which merges packets"
                                                  : " has GRO and LRO off"),
                     fmt::format("ethtool -K {} gro off lro off{}", for_shell(name),
                                 nic_merges ? " rx-gro-hw off" : ""));
  }
  if (is_virtual) check_far_end(of, name, driver);
}

void check_mtu(const Subject& of, const PortConfig& port, const std::string& name) {
  const auto mtu = of.machine.number_in(interface_folder(name) / "mtu");
  if (!mtu) return;
  const uint64_t needed = port.mtu + settings_of(port).tag_bytes;
  of.report.expect(
      "mtu", *mtu >= needed, *mtu < limits::kMinMtu ? Severity::kError : Severity::kWarning,
      fmt::format("{} has MTU {}, and the {} port needs {}", name, *mtu, port.name, needed),
      fmt::format("ip link set {} mtu {}  # or lower the port's mtu", for_shell(name), needed));
}

// XDP comes before GRO, and Linux itself stops a veth's far end from segmenting.
void check_xdp_offloads(const Subject& of, const PortConfig& port, const std::string& name) {
  const Ethtool interface(name);
  if (interface.driver() == "veth") {
    if (settings_of(port).tags == 0) return;
    const auto peer = veth_peer_of(of, name);
    const bool hides = !peer || Ethtool(*peer).has_any({"tx-vlan-hw-insert"});
    of.report.expect("offloads", !hides, Severity::kWarning,
                     fmt::format("the far end of {} {} VLAN tags from XDP", name,
                                 !peer   ? "may hide"
                                 : hides ? "hides"
                                         : "does not hide"),
                     "ethtool -K " + (peer ? for_shell(*peer) : "PEER") + " txvlan off");
    return;
  }
  const bool strips = interface.has_any({"rx-vlan-hw-parse"});
  of.report.expect("offloads", !strips, Severity::kError,
                   name + (strips ? " removes VLAN tags, so that every VLAN looks untagged to XDP"
                                  : " leaves VLAN tags in place"),
                   "ethtool -K " + for_shell(name) + " rxvlan off");
}

void check_interface(const Subject& of, const PortConfig& port, const InterfaceUse& use) {
  const std::string& name = use.name;
  const std::string flags = of.machine.line_in(interface_folder(name) / "flags");
  if (flags.size() <= 2) {
    of.report.expect("port", false, Severity::kError, name + " does not exist",
                     "ip link  # and use one of these interfaces in device");
    return;
  }
  if ((parse_unsigned(flags.substr(2), 16).value_or(0) & IFF_UP) == 0) {
    of.report.expect("port", false, Severity::kError, name + " is down",
                     "ip link set " + for_shell(name) + " up");
  } else {
    // A driver that does not track its state says "unknown".
    const std::string state = of.machine.line_in(interface_folder(name) / "operstate");
    const bool is_up = state.empty() || state == "up" || state == "unknown";
    of.report.expect("port", is_up, Severity::kError, name + (is_up ? " is up" : " has no carrier"),
                     "ip link show " + for_shell(name) + "  # and check the cable and its far end");
  }
  if (use.transmits) check_mtu(of, port, name);
  if (port.has(is_af_xdp)) return check_xdp_offloads(of, port, name);
  if (use.receives) check_offloads(of, name);
}

}  // namespace

void check_interfaces(const Subject& of) {
  for (const PortConfig& port : of.config.ports) {
    for (const InterfaceUse& use : linux_interfaces_of(port.devices()))
      check_interface(of, port, use);
  }
  if (of.config.has(is_af_xdp)) check_drop_in(of, "af-xdp.conf", "for net_af_xdp");
}

}  // namespace warpseal::cli
