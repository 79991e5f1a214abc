// warpseal doctor: checks a machine against a configuration.
#include <spdlog/spdlog.h>

#include "config/load.h"
#include "daemon/control/client.h"
#include "tools/cli/command.h"
#include "tools/cli/doctor/checks.h"
#include "tools/cli/doctor/loopback.h"
#include "tools/cli/doctor/user.h"

namespace warpseal::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kServiceUser = "warpseal";

struct DoctorOptions {
  std::string config;
  std::string root = "/";
  std::string user;
  std::optional<std::vector<std::string>> loopback;  // its ports
  bool json = false;
};

constexpr std::array kSeverityNames{"ok", "warning", "error"};

// Why the GPU and the ports have to be left alone, if a daemon may have them.
std::optional<std::string> find_daemon(const Config& config) {
  try {
    const control::Client client(config.control_socket);
    return "warpseald is running";
  } catch (const control::Client::NoDaemon&) {
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return fmt::format("warpseald may be running ({})", error.what());
  }
}

std::vector<Check> examine(const Config& config, const DoctorOptions& options) {
  const Machine machine(options.root);
  Report report;
  const Subject all{config, machine, report, find_daemon(config)};
  if (options.loopback && all.daemon) {
    throw std::runtime_error(*all.daemon + "; stop it for the loopback test");
  }
  check_hugepages(all);
  check_cores(all);
  check_nics(all);
  check_interfaces(all);
  check_ike(all);
  // Before CUDA starts, as in the daemon.
  if (options.loopback) check_loopback(config, *options.loopback, machine, report);
  check_gpus(all);
  return report.checks;
}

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
  if (options.config.empty() && !options.loopback && access(kInstalledConfig, R_OK) != 0) {
    const bool is_hidden = errno == EACCES;
    spdlog::warn("ports are not checked; give --config, or get read access to {}",
                 kInstalledConfig);
    std::vector<Check> checks = examine(Config(), options);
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
  std::ranges::move(examine(*loaded.config, options), std::back_inserter(checks));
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
  command
      .add_option_function<std::vector<std::string>>(
          "--loopback",
          [&options](std::vector<std::string> names) {
            std::erase(names, "");
            options.loopback = names;
          },
          "Also send frames between two ports that are cabled together, or over a looped one")
      ->expected(0, 2)
      ->type_name("[PORT [PORT]]");
  command.add_flag("--json", options.json, "Print JSON");
}

}  // namespace warpseal::cli
