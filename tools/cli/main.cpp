#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include "tools/cli/command.h"

namespace warpseal::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

int start(int argc, char** argv) {
  CLI::App app("The operator's tool for warpseal.", "warpseal");
  app.set_version_flag("--version", "warpseal " WARPSEAL_VERSION);
  app.require_subcommand(1);
  Task task;
  for (const auto add : {add_init, add_keygen, add_doctor, add_status, add_trace, add_capture,
                         add_changes, add_pcap})
    add(app, task);
  app.footer("The exit code is 0 on success, 1 on failure, and 2 for a wrong command line.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  const rlimit no_core_dumps{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  return task() ? 0 : kExitFailure;
}

}  // namespace
}  // namespace warpseal::cli

int main(int argc, char** argv) {
  try {
    spdlog::set_default_logger(spdlog::stderr_color_mt("warpseal"));
    spdlog::set_pattern("%^%l%$: %v");
    spdlog::set_level(spdlog::level::warn);
    return warpseal::cli::start(argc, argv);
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return warpseal::cli::kExitFailure;
  }
}
