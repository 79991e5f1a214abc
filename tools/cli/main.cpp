#include <fcntl.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/cli/standard_output.h"

namespace warpseal::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

// Otherwise the next file or socket would take a closed stream's number, and get its output.
// Writing to a stand-in that is open for reading fails, as it should.
void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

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
    warpseal::cli::reserve_standard_streams();
    const int code = warpseal::cli::start(argc, argv);
    warpseal::cli::flush_standard_output();
    return code;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return warpseal::cli::kExitFailure;
  }
}
