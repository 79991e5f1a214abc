// The devices that DPDK drives itself.
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <map>

#include "tools/cli/doctor/checks.h"

namespace warpseal::cli {
namespace {

// A hypervisor may offer no IOMMU, which no setting in the guest can change.
bool is_guest_without_iommu(const Machine& machine) {
  constexpr std::array<std::string_view, 8> kHypervisors{
      "Amazon EC2", "Google",  "Microsoft Corporation", "OpenStack Foundation",
      "QEMU",       "Red Hat", "VMware, Inc.",          "Xen"};
  const bool is_metal =
      machine.line_in("sys/class/dmi/id/product_name").find(".metal") != std::string::npos;
  return std::ranges::count(kHypervisors, machine.line_in("sys/class/dmi/id/sys_vendor")) != 0 &&
         !is_metal && !machine.has("sys/firmware/acpi/tables/DMAR") &&
         !machine.has("sys/firmware/acpi/tables/IVRS");
}

void check_iommu(const Subject& of) {
  const Machine& machine = of.machine;
  const std::string groups = "sys/kernel/iommu_groups/";
  // vfio makes a group of its own for each device that it has without an IOMMU.
  const bool has_iommu =
      std::ranges::any_of(machine.names_in(groups), [&](const std::string& group) {
        return machine.line_in(groups + group + "/name") != "vfio-noiommu";
      });
  const std::string parameter = "sys/module/vfio/parameters/enable_unsafe_noiommu_mode";
  const bool is_unsafe = machine.line_in(parameter) == "Y";
  if (has_iommu || !(is_unsafe || is_guest_without_iommu(machine))) {
    of.report.expect(
        "iommu", has_iommu, Severity::kError, has_iommu ? "IOMMU is on" : "IOMMU is off",
        "sed -i '/^GRUB_CMDLINE_LINUX=/s/\"$/ intel_iommu=on iommu=pt\"/' /etc/default/grub && "
        "update-grub  # then turn it on in the firmware, and reboot");
  } else if (machine.has("sys/module/vfio") && !machine.has(parameter)) {
    of.report.expect("iommu", false, Severity::kError,
                     "this virtual machine has no IOMMU, and its kernel's vfio needs one",
                     "# use net_af_xdp, or a kernel with CONFIG_VFIO_NOIOMMU, which Debian's lack");
  } else {
    of.report.expect(
        "iommu", is_unsafe, Severity::kError,
        is_unsafe ? "vfio works without an IOMMU, so a NIC can reach all memory"
                  : "this virtual machine has no IOMMU, and vfio may not work without one",
        "echo 'options vfio enable_unsafe_noiommu_mode=1' >/etc/modprobe.d/warpseal.conf && "
        "modprobe vfio && echo 1 >/" +
            parameter);
    check_drop_in(of, "no-iommu.conf", "without an IOMMU");
  }
}

void check_vfio(const Subject& of) {
  check_iommu(of);
  const bool is_loaded = of.machine.has("sys/bus/pci/drivers/vfio-pci");
  of.report.expect("vfio", is_loaded, Severity::kError,
                   is_loaded ? "vfio-pci is loaded" : "vfio-pci is not loaded",
                   "modprobe vfio-pci");
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const bool is_free = limit.rlim_cur == RLIM_INFINITY || geteuid() == 0;
  of.report.expect("memlock", is_free, Severity::kWarning,
                   is_free
                       ? "no limit applies"
                       : fmt::format("{} KiB here; the service has no limit", limit.rlim_cur >> 10),
                   "sudo prlimit --memlock=unlimited --pid $$");
}

// Intel's 800 series, by the IDs of DPDK's ice driver.
bool needs_ddp(const Machine& machine, const Machine::Path& folder) {
  constexpr std::array<std::pair<uint64_t, uint64_t>, 7> kIds{{{0x124c, 0x124f},
                                                               {0x12d1, 0x12de},
                                                               {0x151d, 0x151d},
                                                               {0x1591, 0x1593},
                                                               {0x1599, 0x159b},
                                                               {0x1888, 0x189a},
                                                               {0x579c, 0x579f}}};
  constexpr uint64_t kVirtualFunction = 0x1889;
  const std::string text = machine.line_in(folder / "device");
  const uint64_t id = text.starts_with("0x") ? parse_unsigned(text.substr(2), 16).value_or(0) : 0;
  return machine.line_in(folder / "vendor") == "0x8086" && id != kVirtualFunction &&
         std::ranges::any_of(kIds,
                             [&](const auto& ids) { return ids.first <= id && id <= ids.second; });
}

// Without it, the driver refuses the NIC. Debian's DPDK cannot read a compressed file.
void check_ddp(const Subject& of, const std::string& address) {
  std::string fix = "apt install firmware-misc-nonfree  # from Debian 13 on, firmware-intel-misc";
  for (const std::string folder :
       {"lib/firmware/updates/intel/ice/ddp/", "lib/firmware/intel/ice/ddp/"}) {
    const std::string file = folder + "ice.pkg";
    if (of.machine.has(file))
      return of.report.note("ddp", fmt::format("{} gets /{}", address, file));
    if (of.machine.has(file + ".xz")) fix = fmt::format("xzcat /{0}.xz >/{0}", file);
    if (of.machine.has(file + ".zst")) fix = fmt::format("zstdcat /{0}.zst >/{0}", file);
  }
  of.report.expect("ddp", false, Severity::kError,
                   address + " needs the DDP package ice.pkg, uncompressed, under /lib/firmware",
                   fix);
}

// Those share their kernel driver with DPDK.
bool is_nvidias(const Machine& machine, const std::string& address) {
  const Machine::Path folder = Machine::pci_folder(address);
  return machine.target_of(folder / "driver").starts_with("mlx") ||
         machine.line_in(folder / "vendor") == "0x15b3";
}

void check_pci_device(const Subject& of, const std::string& address) {
  const Machine::Path folder = Machine::pci_folder(address);
  if (!of.machine.has(folder)) {
    of.report.expect("binding", false, Severity::kError, "there is no PCI device " + address,
                     "dpdk-devbind.py --status");
    return;
  }
  const std::string driver = of.machine.target_of(folder / "driver");
  const bool keeps_driver = is_nvidias(of.machine, address);
  of.report.expect(
      "binding", keeps_driver ? driver.starts_with("mlx") : driver == "vfio-pci", Severity::kError,
      fmt::format("{} has {}", address, driver.empty() ? "no driver" : "the driver " + driver),
      keeps_driver ? "driverctl unset-override " + address + "  # it must keep its kernel driver"
                   : "driverctl set-override " + address + " vfio-pci");
  if (needs_ddp(of.machine, folder)) check_ddp(of, address);
  check_placement(of, address);
}

void check_vmbus_device(const Subject& of, const std::string& uuid) {
  const Machine::Path folder = "sys/bus/vmbus/devices/" + uuid;
  if (!of.machine.has(folder)) {
    of.report.expect("binding", false, Severity::kError, "there is no VMBus device " + uuid,
                     "readlink /sys/class/net/*/device");
    return;
  }
  const std::string driver = of.machine.target_of(folder / "driver");
  of.report.expect(
      "binding", driver == "uio_hv_generic", Severity::kError,
      fmt::format("{} has {}", uuid, driver.empty() ? "no driver" : "the driver " + driver),
      "driverctl -b vmbus set-override " + uuid + " uio_hv_generic");
}

}  // namespace

void check_nics(const Subject& of) {
  std::map<Bus, std::vector<std::string>> names;
  for (const PortConfig& port : of.config.ports) {
    for (const std::string& device : port.devices()) {
      names[bus_of(device)].push_back(name_of_device(device));
    }
  }
  const auto needs_vfio = [&](const std::string& address) {
    return !is_nvidias(of.machine, address);
  };
  // First, since a NIC binds only after these fixes.
  if (std::ranges::any_of(names[Bus::kPci], needs_vfio)) check_vfio(of);
  for (const std::string& address : names[Bus::kPci]) check_pci_device(of, address);
  for (const std::string& uuid : names[Bus::kVmbus]) check_vmbus_device(of, uuid);
  if (!names[Bus::kVmbus].empty()) check_drop_in(of, "vmbus.conf", "for VMBus devices");
}

}  // namespace warpseal::cli
