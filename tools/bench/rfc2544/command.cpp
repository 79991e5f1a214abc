#include "tools/bench/rfc2544/command.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "common/device_arguments.h"
#include "common/file.h"
#include "common/text.h"
#include "config/load.h"
#include "tools/bench/progress.h"
#include "tools/bench/rfc2544/gateway_count.h"
#include "tools/bench/rfc2544/procedure.h"
#include "tools/bench/rfc2544/results.h"
#include "tools/bench/rfc2544/tester.h"
#include "tools/bench/rfc2544/time_left.h"

namespace warpseal::bench::rfc2544 {
namespace {

std::optional<FrameSizes> parse_sizes(const std::string& name) {
  if (name == "imix") return {{name, {64, 594, 64, 594, 64, 1518, 64, 594, 64, 594, 64, 64}}};
  const uint64_t bytes = parse_unsigned(name).value_or(0);
  if (bytes < 64 || bytes > 1518) return std::nullopt;
  return {{name, {static_cast<uint16_t>(bytes)}}};
}

// A flood to any other could leave the lab (RFC 6815).
std::string check_benchmark_address(const std::string& text) {
  const auto address = parse_address(text);
  const bool is_sound = address && parse_prefix("198.18.0.0/15")->contains(*address);
  return is_sound ? "" : "must be an address in 198.18.0.0/15, which is for benchmarks";
}

Ipv4 ipv4_of(const std::string& text) {
  return parse_address(text)->ipv4();
}

// Such as "4-7,10". Empty if it is not that, or names a core twice, or too many.
std::vector<unsigned> parse_cores(const std::string& text) {
  std::vector<unsigned> cores;
  std::istringstream list(text);
  for (std::string range; std::getline(list, range, ',');) {
    const size_t dash = range.find('-');
    const auto first = parse_unsigned(range.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_unsigned(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= CPU_SETSIZE) return {};
    for (auto core = static_cast<unsigned>(*first); core <= *last; ++core) {
      if (std::ranges::count(cores, core) != 0 || cores.size() == limits::kLanes) return {};
      cores.push_back(core);
    }
  }
  return cores;
}

TunnelConfig tunnel_between(const std::string& file, Ipv4 local, Ipv4 remote) {
  const LoadedConfig loaded = load_config(file);
  if (!loaded.config) throw std::runtime_error(loaded.errors.front());
  const auto covers = [](const std::vector<Prefix>& subnets, Ipv4 host) {
    return std::ranges::any_of(subnets, [&](const Prefix& one) { return one.contains(host); });
  };
  for (const TunnelConfig& tunnel : loaded.config->tunnels) {
    if (!covers(tunnel.local_subnets, local) || !covers(tunnel.remote_subnets, remote)) continue;
    const auto refusal = [&](std::string_view need) {
      return std::runtime_error(
          fmt::format("to send ESP, the tunnel \"{}\" needs {}", printable(tunnel.name), need));
    };
    if (tunnel.is_negotiated) throw refusal("static keys");
    if (tunnel.suite->has_epochs()) throw refusal("a suite other than SEAL or Pilsung");
    if (!tunnel.remote || !check_benchmark_address(to_string(*tunnel.remote)).empty() ||
        !check_benchmark_address(to_string(tunnel.local)).empty()) {
      throw refusal("local and remote addresses in 198.18.0.0/15, which is for benchmarks");
    }
    return tunnel;
  }
  throw std::runtime_error(printable(file) + " has no tunnel between --source and --destination");
}

// A memif client cannot start before its server, so there the daemon is still starting.
GatewayCounts await_gateway(const std::string& metrics) {
  constexpr std::chrono::seconds kPatience{60};
  for (const Instant deadline = Clock::now() + kPatience;;) {
    try {
      return read_gateway_counts(metrics);
    } catch (const std::runtime_error&) {
      if (Clock::now() > deadline) throw;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

// It also lets the gateway find its neighbours, and perhaps negotiate.
void warm_up(Tester& tester) {
  for (int tries = 0; tries < 4; ++tries) {
    if (tester.run(*parse_sizes("64"), 1000, std::chrono::milliseconds(200)).latency) return;
  }
  throw std::runtime_error(
      "frames do not arrive even at 1,000 a second; check --receive and --destination, and see "
      "what `warpseal trace` says of them");
}

}  // namespace

Command::Command(CLI::App& command) {
  command.add_option("--send", send_, "The DPDK device that faces the gateway's plain port")
      ->required();
  command
      .add_option("--receive", receive_,
                  "The one that faces its cipher port, or a second gateway's plain port")
      ->required();
  command.add_option("--source", source_, "The tester's address")->check(check_benchmark_address);
  command.add_option("--gateway", gateway_, "The plain port's")->check(check_benchmark_address);
  command.add_option("--destination", destination_, "One beyond the tunnel")
      ->check(check_benchmark_address);
  command.add_option("--metrics", metrics_, "The gateway's, to check each trial against")
      ->type_name("HOST:PORT");
  command.add_option("--sizes", sizes_, "Of frames, with their FCS")
      ->delimiter(',')
      ->check([](const std::string& name) {
        return parse_sizes(name) ? "" : "must be from 64 to 1518, or imix";
      });
  command.add_option("--seconds", seconds_, "Of each trial; RFC 2544 asks for 60")
      ->check(CLI::Range(0.1, 3600.0));
  command.add_option("--line-gbps", line_gbps_, "The most to offer; else the link's speed")
      ->default_str("")
      ->check(CLI::Range(0.01, 1600.0));
  command.add_option("--resolution", resolution_, "Of the search, in percent of the result")
      ->check(CLI::Range(0.01, 50.0));
  command.add_option("--html", html_, "Also write a report with charts")->type_name("FILE");
  command.add_option("--direction", direction_, "The gateway's work; duplex is both at once")
      ->check(CLI::IsMember({"encrypt", "decrypt", "duplex"}));
  command.add_option("--config", config_, "The gateway's, for the keys to send ESP with")
      ->type_name("FILE");
  command.add_option("--queues", queues_, "Of each port; with memif, as many as the gateway's")
      ->check(CLI::Range(size_t{1}, limits::kLanes));
  command.add_option("--esp-queues", esp_queues_, "Those that send ESP; a NIC puts an SA on one")
      ->check(CLI::Range(size_t{1}, limits::kLanes));
  command.add_option("--cores", cores_, "For the tester's threads; else one thread, not pinned")
      ->type_name("LIST")
      ->check([](const std::string& text) {
        return parse_cores(text).empty() ? "must be up to 64 different cores, as in 4-7,10" : "";
      });
}

Wiring Command::wiring() const {
  Wiring wiring{send_, receive_, ipv4_of(source_), ipv4_of(gateway_), ipv4_of(destination_)};
  wiring.queues = queues_;
  wiring.senders = {direction_ != "decrypt" ? queues_ : uint16_t{0},
                    direction_ != "encrypt" ? esp_queues_ : uint16_t{0}};
  wiring.cores = parse_cores(cores_);
  if (esp_queues_ > queues_) throw std::runtime_error("--esp-queues cannot be more than --queues");
  if (direction_ == "encrypt") return wiring;
  if (config_.empty()) {
    throw std::runtime_error("--direction " + direction_ + " needs --config, the gateway's file");
  }
  wiring.tunnel = tunnel_between(config_, wiring.source, wiring.destination);
  return wiring;
}

// The driver lets a server use queues that its client has not made, and they then garble the first.
void Command::check_queues(const GatewayCounts& gateway) const {
  const auto check = [&](const std::string& device, const char* port, std::optional<uint64_t> has) {
    if (!device.starts_with("net_memif") || has.value_or(queues_) == queues_) return;
    throw std::runtime_error(fmt::format(
        "both ends of a memif need the same number of queues; give --queues {}, as on the "
        "gateway's {} port",
        *has, port));
  };
  check(send_, "plain", gateway.plain_queues);
  // Otherwise it may face a second gateway.
  if (direction_ != "encrypt") check(receive_, "cipher", gateway.cipher_queues);
}

bool Command::run(bool json) const {
  // Before the hours that it may take.
  const auto folder = std::filesystem::absolute(html_.empty() ? "." : html_).parent_path();
  if (!html_.empty() &&
      (access(folder.c_str(), W_OK) != 0 || std::filesystem::is_directory(html_))) {
    throw std::runtime_error("cannot write " + printable(html_) +
                             "; name a file in a folder of yours");
  }
  const Wiring wired = wiring();
  const bool comes_first = is_memif_server(send_) || is_memif_server(receive_);
  if (!comes_first) check_queues(read_gateway_counts(metrics_));
  Tester tester(wired);
  if (comes_first) check_queues(await_gateway(metrics_));
  tester.find_gateway();
  const std::optional<double> line = line_gbps_ != 0 ? line_gbps_ : tester.link_gbps();
  if (!line) throw std::runtime_error("the port does not tell its speed; give --line-gbps");
  warm_up(tester);

  Results results{send_, receive_, *line, seconds_, direction_, queues_, tester.threads()};
  TimeLeft time_left(sizes_.size(), seconds_);
  const auto time = std::chrono::round<Duration>(std::chrono::duration<double>(seconds_));
  bool is_sound = true;
  try {
    for (const std::string& name : sizes_) {
      const FrameSizes sizes = *parse_sizes(name);
      double trials_left = 0;
      const auto run_trial = [&](double per_second) {
        show_progress(fmt::format("{} at {:.4f} Mpps, {}", name, per_second / 1e6,
                                  time_left.describe(trials_left)));
        const Instant start = Clock::now();
        const ByDirection<uint64_t> before = read_gateway_counts(metrics_).packets;
        Trial trial = tester.run(sizes, per_second, time);
        const ByDirection<uint64_t> after = read_gateway_counts(metrics_).packets;
        if (wired.senders.outbound != 0) trial.encrypted = after.outbound - before.outbound;
        if (wired.senders.inbound != 0) trial.decrypted = after.inbound - before.inbound;
        time_left.note_trial(in_seconds(Clock::now() - start));
        return trial;
      };
      results.findings.push_back(examine(sizes, results.capacity_gbps(), resolution_ / 100,
                                         run_trial, [&](double left) { trials_left = left; }));
      time_left.note_size_done();
      is_sound &= results.findings.back().throughput.has_value();
    }
  } catch (const std::runtime_error& error) {
    if (results.findings.empty()) throw;
    spdlog::error("{}", error.what());  // the sizes that are done still count
    is_sound = false;
  }
  fmt::print("{}", json ? as_json(results) : as_tables(results));
  if (!html_.empty()) replace_file(std::filesystem::absolute(html_), as_html(results));
  return is_sound;
}

}  // namespace warpseal::bench::rfc2544
