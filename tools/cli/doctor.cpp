// Checks a machine against a configuration, without opening a port or a GPU.
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <fstream>
#include <regex>

#include "common/text.h"
#include "config/load.h"
#include "daemon/control/wire.h"
#include "daemon/gateway/packet_memory.h"
#include "daemon/gateway/tag_bytes.h"
#include "pipeline/io/device_arguments.h"
#include "tools/cli/command.h"
#include "tools/cli/ethtool.h"
#include "tools/cli/user.h"

namespace warpseal::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kServiceUser = "warpseal";

struct DoctorOptions {
  std::string config;
  std::string root = "/";
  std::string user;
  bool json = false;
};

enum class Severity : uint8_t { kOk, kWarning, kError };
constexpr std::array kSeverityNames{"ok", "warning", "error"};

struct Check {
  std::string name;
  Severity severity;
  std::string finding;
  std::string fix;
};

std::string for_shell(std::string_view word) {
  return "'" + std::regex_replace(printable(word), std::regex("'"), "'\\''") + "'";
}

class Doctor {
 public:
  Doctor(const Config& config, fs::path root) : config_(config), root_(std::move(root)) {}

  std::vector<Check> examine() {
    const bool has_nic = std::ranges::any_of(config_.ports, &PortConfig::is_pci);
    config_.dpdk.hugepages.value_or(has_nic) ? check_hugepages() : check_transparent_pages();
    if (std::ranges::any_of(config_.ports, [this](const auto& port) { return needs_vfio(port); }))
      check_vfio();
    check_cores();
    for (const PortConfig& port : config_.ports) {
      if (port.is_pci) check_nic(port);
      for (const InterfaceUse& use : linux_interfaces_of(port.device)) check_interface(port, use);
    }
    if (config_.engine != EngineChoice::kCpu) check_gpus();
    return checks_;
  }

 private:
  std::string line_in(const fs::path& path) const {
    std::string line;
    std::ifstream file(root_ / path);
    std::getline(file, line);
    return line;
  }
  std::optional<uint64_t> number_in(const fs::path& path) const {
    return parse_unsigned(line_in(path));
  }
  std::vector<std::string> names_in(const fs::path& folder) const {
    std::error_code absent;
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(root_ / folder, absent)) {
      names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }
  static fs::path pci_folder(const std::string& address) {
    return "sys/bus/pci/devices/" + address;
  }

  bool expect(std::string name, bool holds, Severity otherwise, const std::string& finding,
              std::string fix) {
    checks_.push_back({std::move(name), holds ? Severity::kOk : otherwise, printable(finding),
                       holds ? "" : std::move(fix)});
    return holds;
  }

  // Only an open port tells its speed and its limit, so this is the most that the default can be.
  size_t descriptors_of(const PortConfig& port) const {
    constexpr size_t kMaxOfIntel = 4096;
    if (port.descriptors || !port.is_pci) return port.descriptors.value_or(limits::kDescriptors);
    const bool is_intel = line_in(pci_folder(port.device_name()) / "vendor") == "0x8086";
    return is_intel ? kMaxOfIntel : limits::kMaxDescriptors;
  }

  void check_hugepages() {
    const size_t bytes =
        hugepage_bytes_for(config_, [this](const auto& port) { return descriptors_of(port); });
    const uint64_t wanted_mib = std::max<uint64_t>(1024, round_up(bytes, size_t{64} << 20) >> 20);
    const auto reserved = [&](const char* size) {
      return number_in(fmt::format("sys/kernel/mm/hugepages/hugepages-{}/nr_hugepages", size))
          .value_or(0);
    };
    const uint64_t mib = 2 * reserved("2048kB") + 1024 * reserved("1048576kB");
    expect("hugepages", mib >= wanted_mib, mib == 0 ? Severity::kError : Severity::kWarning,
           fmt::format("{} MiB reserved; this configuration needs up to {} MiB", mib, wanted_mib),
           fmt::format("echo 'w /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages - - - - {}' "
                       ">/etc/tmpfiles.d/warpseal.conf && systemd-tmpfiles --create warpseal.conf",
                       std::max<uint64_t>(1024, wanted_mib / 2)));
  }

  void check_transparent_pages() {
    const std::string path = "sys/kernel/mm/transparent_hugepage/enabled";
    const std::string modes = line_in(path);
    const bool is_on = !modes.empty() && modes.find("[never]") == std::string::npos;
    expect("hugepages", is_on, Severity::kWarning,
           is_on ? "transparent huge pages are on"
                 : "transparent huge pages are off; the GPU is slower",
           "echo madvise >/" + path);
  }

  static fs::path interface_folder(const std::string& name) { return "sys/class/net/" + name; }

  void check_interface(const PortConfig& port, const InterfaceUse& use) {
    const std::string& name = use.name;
    const std::string flags = line_in(interface_folder(name) / "flags");
    if (flags.size() <= 2) {
      expect("port", false, Severity::kError, name + " does not exist",
             "ip link  # and use one of these interfaces in device");
      return;
    }
    if ((parse_unsigned(flags.substr(2), 16).value_or(0) & IFF_UP) == 0) {
      expect("port", false, Severity::kError, name + " is down",
             "ip link set " + for_shell(name) + " up");
    } else {
      // A driver that does not track its state says "unknown".
      const std::string state = line_in(interface_folder(name) / "operstate");
      const bool is_up = state.empty() || state == "up" || state == "unknown";
      expect("port", is_up, Severity::kError, name + (is_up ? " is up" : " has no carrier"),
             "ip link show " + for_shell(name) + "  # and check the cable and its far end");
    }
    if (use.transmits) check_mtu(port, name);
    if (use.receives) check_offloads(name);
  }

  void check_mtu(const PortConfig& port, const std::string& name) {
    const auto mtu = number_in(interface_folder(name) / "mtu");
    if (!mtu) return;
    const uint64_t needed = port.mtu + tag_bytes_of(port);
    expect(
        "mtu", *mtu >= needed, *mtu < limits::kMinMtu ? Severity::kError : Severity::kWarning,
        fmt::format("{} has MTU {}, and the {} port needs {}", name, *mtu, port.name, needed),
        fmt::format("ip link set {} mtu {}  # or lower the port's mtu", for_shell(name), needed));
  }

  void check_offloads(const std::string& name) {
    const Ethtool interface(name);
    const bool merges = interface.has_any({"rx-gro", "rx-lro"});
    const bool nic_merges = interface.has_any({"rx-gro-hw"});
    // These pass on what a sender on this machine has left for a NIC to cut into packets.
    constexpr std::array<std::string_view, 6> kVirtual{"bridge", "ipvlan",      "macvlan",
                                                       "netkit", "openvswitch", "veth"};
    const std::string driver = interface.driver();
    const bool is_virtual = std::ranges::count(kVirtual, driver) != 0;
    if (merges || nic_merges || !is_virtual) {
      expect("offloads", !merges && !nic_merges, Severity::kWarning,
             name + (merges || nic_merges ? " has GRO or LRO on, which merges packets"
                                          : " has GRO and LRO off"),
             fmt::format("ethtool -K {} gro off lro off{}", for_shell(name),
                         nic_merges ? " rx-gro-hw off" : ""));
    }
    if (is_virtual) check_far_end(name, driver);
  }

  // If it is in this network namespace.
  std::optional<std::string> veth_peer_of(const std::string& name) const {
    const auto points_to = [&](const std::string& from, const std::string& to) {
      return line_in(interface_folder(from) / "iflink") ==
             line_in(interface_folder(to) / "ifindex");
    };
    for (const std::string& other : names_in("sys/class/net")) {
      if (other != name && points_to(name, other) && points_to(other, name)) return other;
    }
    return std::nullopt;
  }

  void check_far_end(const std::string& name, const std::string& driver) {
    const auto peer = driver == "veth" ? veth_peer_of(name) : std::nullopt;
    if (!peer) {
      expect("offloads", false, Severity::kWarning,
             fmt::format("{} is a {} whose far end cannot be checked from here; TCP stalls if TSO "
                         "is on there",
                         name, driver),
             "ethtool -K PEER tx off  # on each sender's interface, in its network namespace");
      return;
    }
    const bool segments = Ethtool(*peer).has_any(
        {"tx-tcp-segmentation", "tx-tcp6-segmentation", "tx-udp-segmentation"});
    expect("offloads", !segments, Severity::kWarning,
           fmt::format("{}, the far end of {}, has TSO {}", *peer, name,
                       segments ? "on, which sends frames longer than the MTU" : "off"),
           "ethtool -K " + for_shell(*peer) + " tx off");
  }

  std::string driver_of(const PortConfig& nic) const {
    std::error_code unbound;
    return fs::read_symlink(root_ / pci_folder(nic.device_name()) / "driver", unbound).filename();
  }
  // NVIDIA's NICs share their kernel driver with DPDK.
  bool needs_vfio(const PortConfig& port) const {
    return port.is_pci && !driver_of(port).starts_with("mlx");
  }

  void check_cores() {
    for (const unsigned core : config_.dpdk.cores) {
      if (fs::exists(root_ / fmt::format("sys/devices/system/cpu/cpu{}", core))) continue;
      expect("cores", false, Severity::kError, fmt::format("there is no core {}", core),
             "set dpdk.cores to some of " + line_in("sys/devices/system/cpu/online"));
    }
  }

  void check_nic(const PortConfig& nic) {
    const std::string address = nic.device_name();
    if (!fs::exists(root_ / pci_folder(address))) {
      expect("binding", false, Severity::kError, "there is no PCI device " + address,
             "dpdk-devbind.py --status");
      return;
    }
    const std::string driver = driver_of(nic);
    expect("binding", !needs_vfio(nic) || driver == "vfio-pci", Severity::kError,
           fmt::format("{} has {}", address, driver.empty() ? "no driver" : "the driver " + driver),
           "driverctl set-override " + address + " vfio-pci");
    check_placement(address);
  }

  void check_vfio() {
    const bool has_iommu = !names_in("sys/kernel/iommu_groups").empty();
    expect("iommu", has_iommu, Severity::kError, has_iommu ? "IOMMU is on" : "IOMMU is off",
           "sed -i '/^GRUB_CMDLINE_LINUX=/s/\"$/ intel_iommu=on iommu=pt\"/' /etc/default/grub && "
           "update-grub  # then turn it on in the firmware, and reboot");
    const bool is_loaded = fs::exists(root_ / "sys/bus/pci/drivers/vfio-pci");
    expect("vfio", is_loaded, Severity::kError,
           is_loaded ? "vfio-pci is loaded" : "vfio-pci is not loaded", "modprobe vfio-pci");
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const bool is_free = limit.rlim_cur == RLIM_INFINITY || geteuid() == 0;
    expect("memlock", is_free, Severity::kWarning,
           is_free ? "no limit applies"
                   : fmt::format("{} KiB here; the service has no limit", limit.rlim_cur >> 10),
           "sudo prlimit --memlock=unlimited --pid $$");
  }

  void check_gpus() {
    const Severity lack =
        config_.engine == EngineChoice::kGpu ? Severity::kError : Severity::kWarning;
    if (WARPSEAL_MIN_DRIVER == 0) {
      expect("driver", false, lack, "this build has no GPU engine",
             "tools/install-cuda.sh  # and build again");
      return;
    }
    const std::string version = line_in("sys/module/nvidia/version");
    const uint64_t branch = parse_unsigned(version.substr(0, version.find('.'))).value_or(0);
    const std::string needed = std::to_string(WARPSEAL_MIN_DRIVER);
    if (expect("driver", branch + 1 > WARPSEAL_MIN_DRIVER, lack,
               version.empty() ? "no NVIDIA driver is loaded"
                               : fmt::format("NVIDIA {}; the minimum is {}", version, needed),
               "apt install nvidia-open  # " + needed + " or later, from NVIDIA's repository")) {
      for (const std::string& address : names_in("proc/driver/nvidia/gpus"))
        check_placement(lower_case(address));
    }
  }

  void check_placement(const std::string& address) {
    const auto width = number_in(pci_folder(address) / "current_link_width");
    const auto most = number_in(pci_folder(address) / "max_link_width");
    if (width && most && *width != 0) {  // a virtual function has no link of its own
      expect("pcie", *width >= *most, Severity::kWarning,
             fmt::format("{} runs at x{} of x{}", address, *width, *most),
             "lspci -vvs " + address + "  # and move it to a wider slot");
    }
    const auto node = number_in(pci_folder(address) / "numa_node");
    if (!node || !fs::exists(root_ / "sys/devices/system/node/node1")) return;
    const auto is_near = [&](unsigned core) {
      return fs::exists(root_ / fmt::format("sys/devices/system/cpu/cpu{}/node{}", core, *node));
    };
    const std::vector<unsigned>& cores = config_.dpdk.cores;
    const auto near = std::ranges::count_if(cores, is_near);
    expect(
        "numa", !cores.empty() && near == std::ssize(cores), Severity::kWarning,
        fmt::format("{} is on node {}, with {} of {} lanes", address, *node, near, config_.lanes()),
        "set dpdk.cores to some of " +
            line_in(fmt::format("sys/devices/system/node/node{}/cpulist", *node)));
  }

  const Config& config_;
  fs::path root_;
  std::vector<Check> checks_;
};

// The file has already loaded for the caller, so any error now comes from the user's rights.
std::vector<Check> check_access(const fs::path& file, const std::string& named_user) {
  const std::string name = named_user.empty() ? kServiceUser : named_user;
  const std::optional<User> user = User::find(name);
  if (!user && named_user.empty()) return {};  // the service is not installed
  if (!user) return {{"access", Severity::kError, "there is no user " + printable(name), ""}};
  const fs::path path = fs::absolute(file);
  std::vector<std::string> errors;
  if (!user->run([&] { errors = load_config(path).errors; })) {
    return {{"access", Severity::kWarning,
             fmt::format("only root can check that the user {} can read the configuration",
                         printable(name)),
             "sudo warpseal doctor --config " + for_shell(path.string())}};
  }
  if (errors.empty()) {
    return {{"access", Severity::kOk,
             fmt::format("the user {} can read the configuration and its keys", printable(name)),
             ""}};
  }
  std::vector<Check> checks;
  for (const std::string& error : errors) {
    checks.push_back(
        {"access", Severity::kError, fmt::format("for the user {}: {}", printable(name), error),
         fmt::format("chgrp {} FILE && chmod 640 FILE  # and let that group enter its folders",
                     user->group)});
  }
  return checks;
}

std::vector<Check> run_checks(const DoctorOptions& options) {
  if (options.config.empty() && access(kInstalledConfig, R_OK) != 0) {
    const bool is_hidden = errno == EACCES;
    spdlog::warn("ports are not checked; give --config, or get read access to {}",
                 kInstalledConfig);
    std::vector<Check> checks = Doctor(Config(), options.root).examine();
    if (is_hidden) {
      checks.push_back({"access", Severity::kError,
                        fmt::format("this user cannot read {}", kInstalledConfig),
                        "sudo warpseal doctor"});
    }
    return checks;
  }
  const fs::path file = options.config.empty() ? kInstalledConfig : options.config;
  const LoadedConfig loaded = load_config(file);
  std::vector<Check> checks;
  for (const std::string& error : loaded.errors)
    checks.push_back({"config", Severity::kError, error, ""});
  if (!loaded.config) return checks;
  checks = check_access(file, options.user);
  std::ranges::move(Doctor(*loaded.config, options.root).examine(), std::back_inserter(checks));
  return checks;
}

bool run_doctor(const DoctorOptions& options) {
  const std::vector<Check> checks = run_checks(options);
  control::Json list = control::Json::array();
  for (const auto& [name, severity, finding, fix] : checks) {
    const char* word = kSeverityNames[static_cast<size_t>(severity)];
    list.push_back({{"check", name}, {"verdict", word}, {"finding", finding}, {"fix", fix}});
    if (options.json) continue;
    fmt::print("{:8} {:10} {}\n", word, name, finding);
    if (!fix.empty()) fmt::print("{:20}{}\n", "", fix);
  }
  if (options.json) fmt::print("{}\n", control::as_text(list));
  return std::ranges::count(checks, Severity::kError, &Check::severity) == 0;
}

}  // namespace

void add_doctor(CLI::App& app, Task& task) {
  CLI::App& command = *app.add_subcommand("doctor", "Check this machine and suggest fixes");
  DoctorOptions& options = on_command(command, task, run_doctor);
  command
      .add_option("-c,--config", options.config,
                  fmt::format("The configuration to check; default: {}", kInstalledConfig))
      ->type_name("FILE");
  command.add_option("--root", options.root, "Where sys/ and proc/ are, as in a container")
      ->type_name("FOLDER");
  command
      .add_option(
          "--user", options.user,
          fmt::format("Who runs the daemon, and must be able to read its files; default: {}",
                      kServiceUser))
      ->type_name("NAME");
  command.add_flag("--json", options.json, "Print JSON");
}

}  // namespace warpseal::cli
