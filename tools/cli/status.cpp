// The commands that show a running daemon: status and top.
#include <fmt/format.h>
#include <sys/ioctl.h>

#include <thread>
#include <unordered_map>

#include "daemon/control/client.h"
#include "tools/cli/daemon_flags.h"
#include "tools/cli/standard_output.h"
#include "tools/cli/status_page.h"

namespace warpseal::cli {
namespace {

using control::Json;

struct StatusOptions {
  DaemonFlags daemon;
  double interval = 0.5;
  size_t count = 0;
};

// What rates are worked out from. It is far smaller than the status of many tunnels.
struct Counts {  // NOLINT(bugprone-exception-escape): an empty Json allocates nothing
  struct Tunnel {
    double seconds;  // when its page was read
    std::array<double, 2> bytes;
    std::array<double, 2> packets;
  };

  Json gateway;
  std::unordered_map<std::string, Tunnel> tunnels;
};

// Calls take(its status, its counts) for each tunnel.
template <class Take>
Counts sample(control::Client& client, const Take& take) {
  Counts counts;
  Json& status = counts.gateway;
  size_t first = 0;
  do {
    status = client.demand({{"op", "status"}, {"first", first}});
    for (Json& tunnel : status["tunnels"]) {
      Counts::Tunnel& its = counts.tunnels[tunnel["name"]];
      its.seconds = status["seconds"];
      for (size_t i = 0; i < kDirectionWords.size(); ++i) {
        its.bytes[i] = tunnel[kDirectionWords[i]]["bytes"];
        its.packets[i] = tunnel[kDirectionWords[i]]["packets"];
      }
      take(tunnel, its);
      ++first;
    }
  } while (first < status["tunnel_count"].get<size_t>());
  status.erase("tunnels");
  status.emplace("ports", Json::array());  // an older daemon has none
  return counts;
}

// A reload may have started a counter again.
double per_second(double gain, double seconds) {
  return gain > 0 ? gain / seconds : 0;
}

double per_second(const Json& before, const Json& after, const Json::json_pointer& counter) {
  return per_second(after.value(counter, 0.0) - before.value(counter, 0.0),
                    after["seconds"].get<double>() - before["seconds"].get<double>());
}

Json with_rates(const Json& before, const Json& after) {
  const auto at = [](const std::string& path) { return Json::json_pointer(path); };
  Json status = after;
  for (const std::string direction : kDirectionWords) {
    Json& drops = status["drops_per_second"][direction] = Json::object();
    for (const auto& reason : after["drops"][direction].items()) {
      drops[reason.key()] =
          per_second(before, after, at("/drops/" + direction + "/" + reason.key()));
    }
  }
  for (size_t i = 0; i < after["ports"].size(); ++i) {
    for (const std::string loss : kPortLosses) {
      status["ports"][i][loss + "_per_second"] =
          per_second(before, after, at(fmt::format("/ports/{}/{}", i, loss)));
    }
  }
  for (size_t i = 0; i < after["lane_busy_seconds"].size(); ++i) {
    status["lane_load"].push_back(
        per_second(before, after, at(fmt::format("/lane_busy_seconds/{}", i))));
  }
  const double gpu = per_second(before, after, at("/engine_packets/gpu"));
  const double all = gpu + per_second(before, after, at("/engine_packets/cpu"));
  status["gpu_share"] = all == 0 ? 0 : gpu / all;
  for (const char* name : {"ok", "seconds", "tunnel_count"}) status.erase(name);
  return status;
}

// With the rates since `counts`, which it replaces.
Json read_status(control::Client& client, Counts& counts) {
  Json tunnels = Json::array();
  std::array<double, 2> total{};
  Counts later = sample(client, [&](Json& tunnel, const Counts::Tunnel& now) {
    const auto found = counts.tunnels.find(tunnel["name"]);
    const Counts::Tunnel& then = found != counts.tunnels.end() ? found->second : now;
    const double seconds = now.seconds - then.seconds;
    for (size_t i = 0; i < kDirectionWords.size(); ++i) {
      Json& traffic = tunnel[kDirectionWords[i]];
      const double bits = 8 * per_second(now.bytes[i] - then.bytes[i], seconds);
      traffic["bits_per_second"] = bits;
      traffic["packets_per_second"] = per_second(now.packets[i] - then.packets[i], seconds);
      total[i] += bits;
    }
    tunnels.push_back(std::move(tunnel));
  });
  Json status = with_rates(counts.gateway, later.gateway);
  status["tunnels"] = std::move(tunnels);
  for (size_t i = 0; i < total.size(); ++i)
    status["bits_per_second"][kDirectionWords[i]] = total[i];
  counts = std::move(later);
  return status;
}

void watch(const StatusOptions& options, size_t count, bool is_live) {
  control::Client client(options.daemon.socket_path());
  Instant sampled = Clock::now();
  Counts counts = sample(client, [](Json& /*tunnel*/, const Counts::Tunnel& /*counts*/) {});
  for (size_t shown = 0; count == 0 || shown < count; ++shown) {
    std::this_thread::sleep_until(sampled + std::chrono::duration<double>(options.interval));
    sampled = Clock::now();
    Json status = read_status(client, counts);
    winsize screen{};
    if (options.daemon.json) {
      fmt::print("{}", control::as_line(std::move(status)));
    } else if (is_live && ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0) {
      fmt::print("\x1b[H\x1b[2J{}", as_page(status, screen.ws_row != 0 ? screen.ws_row : 24));
    } else {
      fmt::print("{}{}", shown == 0 ? "" : "\n", as_page(status, std::nullopt));
    }
    flush_standard_output();
  }
}

bool show_once(const StatusOptions& options) {
  watch(options, 1, false);
  return true;
}

bool show_live(const StatusOptions& options) {
  watch(options, options.count, true);
  return true;
}

}  // namespace

void add_status(CLI::App& app, Task& task) {
  CLI::App& status = *app.add_subcommand("status", "Show the daemon's tunnels, rates and drops");
  on_command(status, task, show_once).daemon.add_to(status);

  CLI::App& top = *app.add_subcommand("top", "Show the status live, busiest tunnels first");
  StatusOptions& options = on_command(top, task, show_live);
  options.daemon.add_to(top);
  top.add_option("--interval", options.interval = 1, "Seconds between updates")
      ->check(CLI::Range(0.1, 60.0))
      ->capture_default_str();
  top.add_option("--count", options.count, "Stop after this many updates; default: at Ctrl-C");
}

}  // namespace warpseal::cli
