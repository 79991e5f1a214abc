#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>

#include "common/limits.h"
#include "common/text.h"
#include "pipeline/esp/tunnel_mode.h"
#include "tools/bench/ciphers_bench.h"
#include "tools/bench/gateway_bench.h"
#include "tools/bench/keys_bench.h"
#include "tools/testbed/ring_port.h"

namespace warpseal::bench {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;
constexpr uint64_t kLeastSize = 28;  // IPv4 and UDP headers

std::vector<uint16_t> parse_sizes(const std::string& text, const Suite& suite) {
  // 7:4:1, spread out.
  if (lower_case(text) == "imix") return {64, 570, 64, 64, 570, 64, 1420, 64, 570, 64, 64, 570};
  const uint64_t size = parse_unsigned(text).value_or(0);
  const uint64_t most = esp::inner_mtu(suite, limits::kMostMtu);
  if (size >= kLeastSize && size <= most) return {static_cast<uint16_t>(size)};
  throw CLI::ValidationError("--size", fmt::format("give {} to {}, or imix", kLeastSize, most));
}

struct Words {
  std::string engine = "auto";
  std::string suite = "aes128gcm16";
  std::string direction = "encrypt";
  std::string size = "1420";
  bool json = false;
};

CLI::Validator one_of(const std::vector<std::string>& names) {
  return CLI::IsMember(names, CLI::ignore_case);
}

CLI::App& add_command(CLI::App& app, const char* name, const char* description, Words& words) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.option_defaults()->always_capture_default();
  command.add_flag("--json", words.json, "Print one JSON object");
  return command;
}

void add_engine_option(CLI::App& command, Words& words) {
  command.add_option("--engine", words.engine)->transform(one_of({"auto", "gpu", "cpu"}));
}

void add_gateway_options(CLI::App& command, Words& words, GatewayOptions& options) {
  std::vector<std::string> suites;
  for (const Suite& suite : all_suites()) suites.emplace_back(suite.name);
  add_engine_option(command, words);
  command.add_option("--suite", words.suite)->transform(one_of(suites));
  command.add_option("--direction", words.direction)->transform(one_of({"encrypt", "decrypt"}));
  command.add_option("--size", words.size, "Inner IP length, or imix");
  command.add_option("--tunnels", options.tunnels)->check(CLI::Range(size_t{1}, limits::kTunnels));
  command.add_option("--lanes", options.lanes)->check(CLI::Range(size_t{1}, RingPort::kMostQueues));
  command.add_option("--load", options.load, "Offer this fraction of the top rate, never waiting")
      ->check(CLI::Range(1e-6, 4.0));
  command.add_option("--seconds", options.seconds, "Least timed length")
      ->check(CLI::Range(0.01, 60.0));
  command.add_option("--depth", options.scheduler.depth, "As scheduler.depth")
      ->check(CLI::Range(limits::kLeastDepth, limits::kMostDepth));
  command
      .add_option("--batch-packets", options.scheduler.batch_packets, "As scheduler.batch_packets")
      ->check(CLI::Range(limits::kBurst, limits::kMostBatchPackets));
  command.add_option("--epoch-bytes", options.epoch_bytes, "As a tunnel's epoch_bytes")
      ->check(CLI::Range(limits::kLeastEpochBytes, limits::kMostEpochBytes));
  command.add_option("--key-workers", options.key_workers, "As key_workers")
      ->check(CLI::Range(size_t{1}, limits::kWorkers));
  command.add_option("--cipher-workers", options.cipher_workers, "As cipher_workers")
      ->check(CLI::Range(size_t{0}, limits::kWorkers));
}

int start(int argc, char** argv) {
  CLI::App app("Benchmarks of warpseal.", "warpseal-bench");
  app.require_subcommand(1);
  Words words;
  GatewayOptions options;
  add_gateway_options(
      add_command(app, "gateway", "The daemon's lanes and engines, on in-memory ports", words),
      words, options);
  add_engine_option(add_command(app, "keys", "Keys prepared a second, by suite and workers", words),
                    words);
  add_command(app, "ciphers", "SEED, SEAL and Pilsung on one core, each beside a peer", words);
  try {
    app.parse(argc, argv);
    options.suite = find_suite(words.suite);
    options.sizes = parse_sizes(words.size, *options.suite);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  options.encrypt = words.direction == "encrypt";
  if (words.engine != "auto")
    options.engine = words.engine == "gpu" ? EngineChoice::kGpu : EngineChoice::kCpu;

  if (!app.got_subcommand("gateway")) {
    fmt::print("{}", app.got_subcommand("keys") ? run_keys_bench(options.engine, words.json)
                                                : run_ciphers_bench(words.json));
    return 0;
  }
  const GatewayReport report = run_gateway_bench(options);
  fmt::print("{}", words.json ? as_json(options, report) : as_text(options, report));
  // Under --load, loss is a result; with a source that waits, it is a fault.
  const bool sound =
      report.corrupt == 0 && report.reordered == 0 && (options.load || report.lost == 0);
  return sound ? 0 : kExitFailure;
}

}  // namespace
}  // namespace warpseal::bench

int main(int argc, char** argv) {
  try {
    spdlog::set_default_logger(spdlog::stderr_color_mt("warpseal-bench"));
    spdlog::set_pattern("%^%l%$: %v");
    spdlog::set_level(spdlog::level::warn);
    return warpseal::bench::start(argc, argv);
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return warpseal::bench::kExitFailure;
  }
}
