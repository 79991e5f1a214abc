// Checks a machine against a configuration, without opening a port or a GPU.
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <fstream>
#include <regex>

#include "common/file.h"
#include "common/text.h"
#include "config/load.h"
#include "daemon/control/wire.h"
#include "tools/cli/command.h"

namespace warpseal::cli {
namespace {

namespace fs = std::filesystem;

struct DoctorOptions {
  std::string config;
  std::string root = "/";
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

bool merges_packets(const std::string& interface) {
  const FileDescriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0),
                               "cannot make a socket");
  const auto ask = [&](uint32_t command) {
    ethtool_value value{command, 0};
    ifreq request{};
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = reinterpret_cast<char*>(&value);
    return ioctl(control.get(), SIOCETHTOOL, &request) == 0 ? value.data : 0;
  };
  return ask(ETHTOOL_GGRO) != 0 || (ask(ETHTOOL_GFLAGS) & ETH_FLAG_LRO) != 0;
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
      port.is_pci ? check_nic(port) : check_interface(port);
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

  void check_hugepages() {
    constexpr uint64_t kWantedMib = 1024;
    const auto reserved = [&](const char* size) {
      return number_in(fmt::format("sys/kernel/mm/hugepages/hugepages-{}/nr_hugepages", size))
          .value_or(0);
    };
    const uint64_t mib = 2 * reserved("2048kB") + 1024 * reserved("1048576kB");
    expect("hugepages", mib >= kWantedMib, mib == 0 ? Severity::kError : Severity::kWarning,
           fmt::format("{} MiB reserved", mib),
           "echo 'w /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages - - - - 1024' "
           ">/etc/tmpfiles.d/warpseal.conf && systemd-tmpfiles --create warpseal.conf");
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

  void check_interface(const PortConfig& port) {
    const auto name = port.linux_interface();
    if (!name) return;
    const std::string flags = line_in("sys/class/net/" + *name + "/flags");
    const bool is_up =
        flags.size() > 2 && (parse_unsigned(flags.substr(2), 16).value_or(0) & 1) != 0;
    expect("port", is_up, Severity::kError,
           *name + (is_up           ? " is up"
                    : flags.empty() ? " does not exist"
                                    : " is down"),
           flags.empty() ? "ip link  # and use one of these interfaces in device"
                         : "ip link set " + for_shell(*name) + " up");
    if (flags.empty()) return;
    const bool merges = merges_packets(*name);
    expect("offloads", !merges, Severity::kWarning,
           *name + (merges ? " has GRO or LRO on, which merges packets" : " has GRO and LRO off"),
           "ethtool -K " + for_shell(*name) + " gro off lro off");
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

bool run_doctor(const DoctorOptions& options) {
  LoadedConfig loaded{Config(), {}, {}};
  if (!options.config.empty() || access(kInstalledConfig, R_OK) == 0) {
    loaded = load_config(options.config.empty() ? kInstalledConfig : options.config);
  } else {
    spdlog::warn("ports are not checked; give --config, or get read access to {}",
                 kInstalledConfig);
  }
  std::vector<Check> checks;
  for (const std::string& error : loaded.errors)
    checks.push_back({"config", Severity::kError, error, ""});
  if (loaded.config) checks = Doctor(*loaded.config, options.root).examine();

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
  command.add_flag("--json", options.json, "Print JSON");
}

}  // namespace warpseal::cli
