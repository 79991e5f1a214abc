// The commands that show a running daemon: status and top.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/ioctl.h>

#include <thread>
#include <unordered_map>

#include "daemon/control/client.h"
#include "tools/cli/daemon_flags.h"
#include "tools/cli/standard_output.h"

namespace warpseal::cli {
namespace {

using control::Json;

constexpr std::array kDirectionWords{"encrypt", "decrypt"};
constexpr std::array kPortLosses{"missed", "damaged", "unsent"};
// Every link has such frames, and they are no fault.
constexpr std::array kChatter{"not_for_us", "host_chatter"};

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

std::string with_prefix(double amount) {
  size_t thousands = 0;
  for (; amount >= 999.95 && thousands < 4; ++thousands) amount /= 1000;
  return fmt::format("{:.1f} {}", amount, std::array{"", "k", "M", "G", "T"}[thousands]);
}

std::string as_age(const Json& seconds) {
  if (!seconds.is_number()) return "-";
  const auto whole = static_cast<uint64_t>(seconds.get<double>());
  return whole < 120         ? fmt::format("{} s", whole)
         : whole < 2 * 3600  ? fmt::format("{} min", whole / 60)
         : whole < 48 * 3600 ? fmt::format("{} h", whole / 3600)
                             : fmt::format("{} d", whole / (24 * 3600));
}

std::string tunnel_table(std::span<const Json* const> tunnels) {
  const auto text_of = [](const Json& tunnel, const char* name, const char* otherwise) {
    return tunnel[name].is_string() ? printable(tunnel[name].get<std::string>()) : otherwise;
  };
  size_t name_width = 6;
  size_t peer_width = 4;
  size_t suite_width = 5;
  for (const Json* tunnel : tunnels) {
    name_width = std::max(name_width, text_of(*tunnel, "name", "").size());
    peer_width = std::max(peer_width, text_of(*tunnel, "remote", "").size());
    suite_width = std::max(suite_width, text_of(*tunnel, "suite", "").size());
  }
  std::string table;
  const auto add_row = [&](const std::array<std::string, 12>& cells) {
    table += fmt::format("{:{}}  {:5}  {:{}}  {:{}}  {:>4}  {:>10}  {:>10}", cells[0], name_width,
                         cells[1], cells[2], peer_width, cells[3], suite_width, cells[4], cells[5],
                         cells[6]);
    table += fmt::format("  {:>8}\n", fmt::join(std::span(cells).subspan(7), "  "));
  };
  add_row({"TUNNEL", "STATE", "PEER", "SUITE", "MTU", "ENCRYPT", "DECRYPT", "SENT", "RECEIVED",
           "DROPS", "SILENT", "SA AGE"});
  for (const Json* tunnel : tunnels) {
    const bool is_up = (*tunnel)["up"];
    const Json& encrypt = (*tunnel)["encrypt"];
    const Json& decrypt = (*tunnel)["decrypt"];
    add_row(
        {text_of(*tunnel, "name", ""), is_up ? "up" : "down", text_of(*tunnel, "remote", "any"),
         text_of(*tunnel, "suite", "-"), is_up ? (*tunnel)["inner_mtu"].dump() : "-",
         with_prefix(encrypt["bits_per_second"]) + "bps",
         with_prefix(decrypt["bits_per_second"]) + "bps", with_prefix(encrypt["bytes"]) + "B",
         with_prefix(decrypt["bytes"]) + "B",
         std::to_string(encrypt.value("drops", uint64_t{0}) + decrypt.value("drops", uint64_t{0})),
         as_age(tunnel->value("seconds_since_received", Json())),
         as_age(tunnel->value("sa_age_seconds", Json()))});
  }
  return table;
}

std::string_view advice_on(const Json& trouble) {
  if (trouble == "peer_lost_state") {
    return "the peer's sequence numbers have restarted, so it has probably lost its state.\n"
           "  Set a new key for the peer's outbound SA and this end's inbound SA.";
  }
  if (trouble == "no_answer") {
    return "sending, but nothing comes back.\n"
           "  The peer may be down or have other keys, or a firewall may block ESP or UDP port "
           "4500.\n"
           "  If only large packets are lost, the path is an MTU black hole: lower the cipher "
           "port's mtu.";
  }
  if (trouble == "esn_differs") {
    return "the keys are right, but the two ends disagree about extended sequence numbers.\n"
           "  Change esn here, or at the peer (on Linux, \"flag esn\" in ip xfrm state).";
  }
  return "every packet from the peer fails authentication.\n"
         "  Check that both ends agree on the suite and the keys.";
}

std::string advice_for(const Json& tunnels) {
  constexpr size_t kMaxShown = 5;
  std::string advice;
  size_t count = 0;
  for (const Json& tunnel : tunnels) {
    const Json trouble = tunnel.value("trouble", Json());
    if (trouble.is_null() || ++count > kMaxShown) continue;
    advice += fmt::format("\n{}: {}\n", printable(tunnel.value("name", "")), advice_on(trouble));
  }
  if (count > kMaxShown) advice += fmt::format("\nand {} more; see --json\n", count - kMaxShown);
  return advice;
}

std::string advice_on_daemon(const Json& status) {
  std::string advice;
  if (const Json trouble = status.value("state_trouble", Json()); trouble.is_string()) {
    advice += fmt::format(
        "\nThe state cannot be saved: {}.\n"
        "  Tunnels with static keys stop sending when their reserved sequence numbers run out.\n",
        printable(trouble.get<std::string>()));
  }
  if (const auto lines = status.value("lost_log_lines", uint64_t{0}); lines != 0) {
    advice += fmt::format("\n{} log lines were lost, because nothing read the log.\n", lines);
  }
  return advice;
}

std::string drop_row(std::string_view reason, std::string_view where, const Json& count,
                     double rate) {
  return fmt::format("{:22}{:9}{:>14}  {:>9}/s\n", reason, where, count.dump(), with_prefix(rate));
}

std::string port_loss_rows(const Json& ports) {
  std::string rows;
  for (const Json& port : ports) {
    for (const std::string loss : kPortLosses) {
      if (port[loss] == 0) continue;
      rows += drop_row("port_" + loss, printable(port.value("name", "")), port[loss],
                       port[loss + "_per_second"]);
    }
  }
  return rows;
}

std::string port_line(const Json& ports) {
  std::string line;
  for (const Json& port : ports) {
    std::string members;
    for (const Json& member : port.value("members", Json::array())) {
      members += fmt::format("; {} {}", printable(member.value("device", "")),
                             member["active"]    ? "active"
                             : member["link_up"] ? "standby"
                                                 : "DOWN");
    }
    line += fmt::format("{}{} link {} (MTU {}{})", line.empty() ? "\nports: " : ", ",
                        printable(port.value("name", "")), port["link_up"] ? "up" : "DOWN",
                        port["mtu"].dump(), members);
  }
  return line;
}

// With `max_lines`, the busiest tunnels that fit.
std::string as_page(const Json& status, std::optional<size_t> max_lines) {
  std::string head = fmt::format(
      "warpseald {}, engine {}, GPU share {:.0f}%\nencrypt {}bps, decrypt {}bps, lanes busy",
      status["daemon"].get<std::string>(), status["engine"].get<std::string>(),
      100 * status["gpu_share"].get<double>(), with_prefix(status["bits_per_second"]["encrypt"]),
      with_prefix(status["bits_per_second"]["decrypt"]));
  for (const double load : status["lane_load"]) head += fmt::format(" {:.0f}%", 100 * load);
  head += port_line(status["ports"]);

  std::string drops = port_loss_rows(status["ports"]);
  uint64_t ignored = 0;
  for (const char* direction : kDirectionWords) {
    for (const auto& reason : status["drops"][direction].items()) {
      if (std::ranges::count(kChatter, reason.key()) != 0) {
        ignored += reason.value().get<uint64_t>();
        continue;
      }
      drops += drop_row(reason.key(), direction, reason.value(),
                        status["drops_per_second"][direction][reason.key()]);
    }
  }
  if (!drops.empty())
    drops = fmt::format("\n{:22}{:9}{:>14}  {:>11}\n", "DROPPED", "", "PACKETS", "NOW") + drops;
  if (ignored != 0)
    drops += fmt::format("\nIgnored {} frames that were not for the gateway.\n", ignored);
  drops += advice_on_daemon(status) + advice_for(status["tunnels"]);

  std::vector<const Json*> tunnels;
  for (const Json& tunnel : status["tunnels"]) tunnels.push_back(&tunnel);
  if (max_lines) {
    std::ranges::stable_sort(tunnels, std::greater(), [](const Json* tunnel) {
      return (*tunnel)["encrypt"]["bits_per_second"].get<double>() +
             (*tunnel)["decrypt"]["bits_per_second"].get<double>();
    });
    const size_t other_lines = 6 + std::ranges::count(drops, '\n');
    tunnels.resize(std::min(tunnels.size(), std::max(*max_lines, other_lines + 1) - other_lines));
  }
  return head + "\n\n" + tunnel_table(tunnels) + drops;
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
