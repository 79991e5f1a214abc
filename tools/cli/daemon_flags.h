#pragma once

#include "config/load.h"
#include "tools/cli/command.h"

namespace warpseal::cli {

// The flags of every command that talks to a daemon.
struct DaemonFlags {
  void add_to(CLI::App& command) {
    CLI::Option* by_config =
        command.add_option("-c,--config", config, "The daemon's configuration, to find its socket")
            ->type_name("FILE");
    command.add_option("--socket", socket, "The control socket; default: the installed service's")
        ->type_name("PATH")
        ->excludes(by_config);
    command.add_flag("--json", json, "Print JSON");
  }

  std::filesystem::path socket_path() const {
    if (!socket.empty()) return socket;
    if (!config.empty()) return control_socket_in(config);
    const bool is_installed = access(kInstalledConfig, R_OK) == 0;
    return is_installed ? control_socket_in(kInstalledConfig) : Config().control_socket;
  }

  std::string config;
  std::string socket;
  bool json = false;
};

}  // namespace warpseal::cli
