// Memory, cores and the service.
#include <fmt/format.h>

#include <set>

#include "daemon/gateway/packet_memory.h"
#include "tools/cli/doctor/checks.h"

namespace warpseal::cli {
namespace {

// Only an open port tells its speed and its limit, so this is the most that the default can be.
size_t descriptors_of(const Machine& machine, const PortConfig& port) {
  constexpr size_t kMaxOfIntel = 4096;
  if (port.descriptors || !port.has(is_nic)) return port.descriptors.value_or(limits::kDescriptors);
  const auto folder = Machine::pci_folder(name_of_device(port.devices().front()));
  return machine.line_in(folder / "vendor") == "0x8086" ? kMaxOfIntel : limits::kMaxDescriptors;
}

// None on a machine with one node.
std::optional<uint64_t> node_of(const Machine& machine, const std::string& address) {
  if (!machine.has("sys/devices/system/node/node1")) return std::nullopt;
  return machine.number_in(Machine::pci_folder(address) / "numa_node");
}

void check_transparent_pages(const Subject& of) {
  const std::string path = "sys/kernel/mm/transparent_hugepage/enabled";
  const std::string modes = of.machine.line_in(path);
  const bool is_on = !modes.empty() && modes.find("[never]") == std::string::npos;
  of.report.expect(
      "hugepages", is_on, Severity::kWarning,
      is_on ? "transparent huge pages are on" : "transparent huge pages are off; the GPU is slower",
      "echo madvise >/" + path);
}

// No node means the whole machine.
void check_reserved(const Subject& of, std::optional<uint64_t> node, uint64_t wanted_mib,
                    uint64_t advised_mib) {
  const std::string folder = node ? fmt::format("sys/devices/system/node/node{}/hugepages", *node)
                                  : "sys/kernel/mm/hugepages";
  const auto reserved = [&](const char* size) {
    return of.machine.number_in(fmt::format("{}/hugepages-{}/nr_hugepages", folder, size))
        .value_or(0);
  };
  const uint64_t mib = 2 * reserved("2048kB") + 1024 * reserved("1048576kB");
  const std::string file = node ? fmt::format("warpseal-node{}.conf", *node) : "warpseal.conf";
  of.report.expect("hugepages", mib >= wanted_mib, mib == 0 ? Severity::kError : Severity::kWarning,
                   fmt::format("{} MiB reserved{}; this configuration needs up to {} MiB", mib,
                               node ? fmt::format(" on node {}", *node) : "", wanted_mib),
                   fmt::format("echo 'w /{0}/hugepages-2048kB/nr_hugepages - - - - {1}' "
                               ">/etc/tmpfiles.d/{2} && systemd-tmpfiles --create {2}",
                               folder, std::max(wanted_mib, advised_mib) / 2, file));
}

}  // namespace

// The packets lie on one node, and each NIC's rings on its own.
void check_hugepages(const Subject& of) {
  constexpr uint64_t kRingsMib = 128;
  if (!of.config.dpdk.hugepages.value_or(of.config.has(is_nic))) return check_transparent_pages(of);
  const size_t bytes = hugepage_bytes_for(
      of.config, [&](const PortConfig& port) { return descriptors_of(of.machine, port); });
  const PortConfig* home = home_port_of(of.config);
  const auto home_node =
      home != nullptr ? node_of(of.machine, name_of_device(home->devices().front())) : std::nullopt;
  check_reserved(of, home_node, std::max<uint64_t>(1024, round_up(bytes, size_t{64} << 20) >> 20),
                 2048);
  std::set seen{home_node};
  for (const PortConfig& port : of.config.ports) {
    for (const std::string& device : port.devices()) {
      const auto node = node_of(of.machine, name_of_device(device));
      if (node && seen.insert(node).second) check_reserved(of, node, kRingsMib, kRingsMib);
    }
  }
}

void check_cores(const Subject& of) {
  for (const unsigned core : of.config.dpdk.cores) {
    if (of.machine.has(fmt::format("sys/devices/system/cpu/cpu{}", core))) continue;
    of.report.expect(
        "cores", false, Severity::kError, fmt::format("there is no core {}", core),
        "set dpdk.cores to some of " + of.machine.line_in("sys/devices/system/cpu/online"));
  }
}

void check_placement(const Subject& of, const std::string& address) {
  const Machine& machine = of.machine;
  const auto width = machine.number_in(Machine::pci_folder(address) / "current_link_width");
  const auto most = machine.number_in(Machine::pci_folder(address) / "max_link_width");
  if (width && most && *width != 0) {  // a virtual function has no link of its own
    of.report.expect("pcie", *width >= *most, Severity::kWarning,
                     fmt::format("{} runs at x{} of x{}", address, *width, *most),
                     "lspci -vvs " + address + "  # and move it to a wider slot");
  }
  const auto node = node_of(machine, address);
  if (!node) return;
  const auto is_near = [&](unsigned core) {
    return machine.has(fmt::format("sys/devices/system/cpu/cpu{}/node{}", core, *node));
  };
  const std::vector<unsigned>& cores = of.config.dpdk.cores;
  const auto near = std::ranges::count_if(cores, is_near);
  of.report.expect(
      "numa", !cores.empty() && near == std::ssize(cores), Severity::kWarning,
      fmt::format("{} is on node {}, with {} of {} lanes", address, *node, near, of.config.lanes()),
      "set dpdk.cores to some of " +
          machine.line_in(fmt::format("sys/devices/system/node/node{}/cpulist", *node)));
}

void check_drop_in(const Subject& of, const std::string& name, const std::string& reason) {
  for (const std::string prefix : {"usr", "usr/local"}) {
    if (!of.machine.has(prefix + "/lib/systemd/system/warpseal.service")) continue;
    const std::string folder = "etc/systemd/system/warpseal.service.d";
    const bool has_it = of.machine.has(Machine::Path(folder) / name);
    of.report.expect(
        "service", has_it, Severity::kError,
        fmt::format("the service {} the drop-in {}, which it needs {}", has_it ? "has" : "lacks",
                    name, reason),
        fmt::format(
            "install -D -m 644 -t /{} /{}/share/warpseal/systemd/{} && systemctl daemon-reload",
            folder, prefix, name));
    return;
  }
}

}  // namespace warpseal::cli
