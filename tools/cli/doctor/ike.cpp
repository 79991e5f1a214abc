// strongSwan's service, plugin and settings, for a configuration with IKE tunnels.
#include <fmt/ranges.h>

#include <sstream>

#include "daemon/control/client.h"
#include "tools/cli/doctor/checks.h"

namespace warpseal::cli {
namespace {

constexpr auto kInstallPlugin = "apt install ./warpseal-strongswan_*.deb  # from tools/package.sh";
constexpr std::array kPluginFolders{"usr/lib/ipsec", "usr/lib64/strongswan", "usr/local/lib/ipsec"};
constexpr auto kOwnSettings = "/etc/strongswan.d/warpseal.conf";

bool is_charon_running(const Machine& machine) {
  return std::ranges::any_of(machine.names_in("proc"), [&](const std::string& name) {
    return parse_unsigned(name) && machine.line_in("proc/" + name + "/comm").starts_with("charon");
  });
}

// In the files that strongswan.conf includes, the last one counts.
std::string strongswan_setting(const Machine& machine, std::string_view name) {
  std::string value;
  for (const std::string& file : machine.names_in("etc/strongswan.d")) {
    if (!file.ends_with("warpseal.conf")) continue;
    for (const std::string& whole : machine.lines_in("etc/strongswan.d/" + file)) {
      const std::string_view line = std::string_view(whole).substr(0, whole.find('#'));
      const size_t equals = line.find('=');
      if (equals != std::string::npos && trimmed(line.substr(0, equals)) == name) {
        value = trimmed(line.substr(equals + 1));
      }
    }
  }
  return value;
}

// strongSwan's files need a line for each brace.
std::string command_to_set(const std::vector<std::string>& sections, const std::string& setting) {
  std::string words;
  for (const std::string& section : sections) words += "'" + section + " {' ";
  words += for_shell(setting);
  for (size_t i = 0; i < sections.size(); ++i) words += " '}'";
  return fmt::format("printf '%s\\n' {} >>{} && systemctl restart strongswan", words, kOwnSettings);
}

void check_strongswan_settings(const Subject& of) {
  std::vector<std::string> listed;
  std::istringstream names(strongswan_setting(of.machine, "interfaces_use"));
  for (std::string name; std::getline(names, name, ',');) listed.emplace_back(trimmed(name));
  for (const PortConfig& port : of.config.ports) {
    if (port.role != Role::kCipher || !port.host_interface) continue;
    const bool is_used = std::ranges::count(listed, *port.host_interface) != 0;
    if (!is_used) listed.push_back(*port.host_interface);
    of.report.expect(
        "ike", is_used, Severity::kError,
        fmt::format("strongSwan's interfaces_use {} {}", is_used ? "has" : "lacks",
                    *port.host_interface),
        command_to_set({"charon"}, fmt::format("interfaces_use = {}", fmt::join(listed, ", "))));
  }
  const std::string socket = std::filesystem::absolute(of.config.control_socket);
  const std::string its = strongswan_setting(of.machine, "socket");
  of.report.expect("ike", its == socket, Severity::kError,
                   fmt::format("the plugin connects to {}{}", its,
                               its == socket ? "" : ", which is not control_socket"),
                   command_to_set({"charon", "plugins", "warpseal"}, "socket = " + socket));
}

// Nothing, if the daemon does not say.
std::optional<bool> has_plugin_connected(const Config& config) {
  try {
    control::Client client(config.control_socket);
    const control::Json status = client.demand({{"op", "status"}});
    return std::ranges::none_of(status.at("tunnels"), [](const control::Json& tunnel) {
      const control::Json::json_pointer reason("/ike/failure/reason");
      return tunnel.contains(reason) && tunnel[reason] == "strongswan_stopped";
    });
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

void check_strongswan_service(const Subject& of) {
  const Machine& machine = of.machine;
  const bool is_running = is_charon_running(machine);
  if (machine.has("run/systemd/system")) {
    const auto wanted = machine.names_in("etc/systemd/system/multi-user.target.wants");
    const bool is_enabled = std::ranges::any_of(
        wanted, [](const std::string& unit) { return unit.starts_with("strongswan"); });
    of.report.expect("strongswan", is_enabled, Severity::kWarning,
                     fmt::format("its service is {}enabled", is_enabled ? "" : "not "),
                     "systemctl enable strongswan");
  }
  if (!of.report.expect("strongswan", is_running, Severity::kError,
                        fmt::format("charon is {}running", is_running ? "" : "not "),
                        "systemctl start strongswan")) {
    return;
  }
  if (const std::optional<bool> has = has_plugin_connected(of.config)) {
    of.report.expect(
        "plugin", *has, Severity::kError,
        fmt::format("it has {}connected to warpseald", *has ? "" : "not "),
        "systemctl restart strongswan  # and see: journalctl -u strongswan -g warpseal");
  }
}

}  // namespace

void check_ike(const Subject& of) {
  if (std::ranges::none_of(of.config.tunnels, &TunnelConfig::is_negotiated)) return;
  const bool has_plugin = std::ranges::any_of(kPluginFolders, [&](const char* folder) {
    return of.machine.has(Machine::Path(folder) / "plugins/libstrongswan-warpseal.so");
  });
  if (of.report.expect(
          "plugin", has_plugin, Severity::kError,
          fmt::format("warpseal's plugin for strongSwan is {}installed", has_plugin ? "" : "not "),
          kInstallPlugin)) {
    check_strongswan_settings(of);
    check_strongswan_service(of);
  }
}

}  // namespace warpseal::cli
