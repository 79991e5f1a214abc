// The commands that show a running daemon: status and top.
#include <fmt/format.h>
#include <sys/ioctl.h>

#include <thread>

#include "daemon/control/client.h"
#include "tools/cli/daemon_flags.h"
#include "tools/cli/standard_output.h"

namespace warpseal::cli {
namespace {

using control::Json;

constexpr std::array kDirectionWords{"encrypt", "decrypt"};
constexpr std::array kPortLosses{"missed", "damaged", "unsent"};

struct StatusOptions {
  DaemonFlags daemon;
  double interval = 0.5;
  size_t count = 0;
};

// Each tunnel has the time at which its page was read.
Json sample(control::Client& client) {
  Json status;
  Json tunnels = Json::array();
  do {
    status = client.demand({{"op", "status"}, {"first", tunnels.size()}});
    for (Json& tunnel : status["tunnels"]) {
      tunnel["seconds"] = status["seconds"];
      tunnels.push_back(std::move(tunnel));
    }
  } while (tunnels.size() < status["tunnel_count"].get<size_t>());
  status["tunnels"] = std::move(tunnels);
  status.emplace("ports", Json::array());  // an older daemon has none
  return status;
}

// A reload may have started a counter again.
double per_second(const Json& before, const Json& after, const Json::json_pointer& counter) {
  const double gain = after.value(counter, 0.0) - before.value(counter, 0.0);
  return std::max(gain, 0.0) / (after["seconds"].get<double>() - before["seconds"].get<double>());
}

Json with_rates(const Json& before, const Json& after) {
  const auto at = [](const std::string& path) { return Json::json_pointer(path); };
  std::map<std::string, const Json*> earlier;
  for (const Json& tunnel : before["tunnels"]) earlier[tunnel["name"]] = &tunnel;
  Json status = after;
  for (const std::string direction : kDirectionWords) {
    const auto bytes = at("/" + direction + "/bytes");
    const auto packets = at("/" + direction + "/packets");
    double total = 0;
    for (Json& tunnel : status["tunnels"]) {
      const Json* old = earlier[tunnel["name"]];
      const double bits = old != nullptr ? 8 * per_second(*old, tunnel, bytes) : 0;
      tunnel[direction]["bits_per_second"] = bits;
      tunnel[direction]["packets_per_second"] =
          old != nullptr ? per_second(*old, tunnel, packets) : 0;
      total += bits;
    }
    status["bits_per_second"][direction] = total;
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
  for (Json& tunnel : status["tunnels"]) tunnel.erase("seconds");
  for (const char* name : {"ok", "seconds", "tunnel_count"}) status.erase(name);
  return status;
}

std::string with_prefix(double amount) {
  size_t thousands = 0;
  for (; amount >= 999.95 && thousands < 4; ++thousands) amount /= 1000;
  return fmt::format("{:.1f} {}", amount, std::array{"", "k", "M", "G", "T"}[thousands]);
}

std::string tunnel_table(std::span<const Json* const> tunnels) {
  const auto text_of = [](const Json& tunnel, const char* name, const char* otherwise) {
    return tunnel[name].is_string() ? printable(tunnel[name].get<std::string>()) : otherwise;
  };
  size_t name_width = 6;
  size_t peer_width = 4;
  for (const Json* tunnel : tunnels) {
    name_width = std::max(name_width, text_of(*tunnel, "name", "").size());
    peer_width = std::max(peer_width, text_of(*tunnel, "remote", "").size());
  }
  std::string table;
  const auto add_row = [&](const std::array<std::string, 7>& cells) {
    table += fmt::format("{:{}}  {:5}  {:{}}  {:17}  {:>4}  {:>10}  {:>10}\n", cells[0], name_width,
                         cells[1], cells[2], peer_width, cells[3], cells[4], cells[5], cells[6]);
  };
  add_row({"TUNNEL", "STATE", "PEER", "SUITE", "MTU", "ENCRYPT", "DECRYPT"});
  for (const Json* tunnel : tunnels) {
    const bool is_up = (*tunnel)["up"];
    const auto rate = [&](const char* direction) {
      return with_prefix((*tunnel)[direction]["bits_per_second"]) + "bps";
    };
    add_row({text_of(*tunnel, "name", ""), is_up ? "up" : "down", text_of(*tunnel, "remote", "any"),
             text_of(*tunnel, "suite", "-"), is_up ? (*tunnel)["inner_mtu"].dump() : "-",
             rate("encrypt"), rate("decrypt")});
  }
  return table;
}

std::string_view advice_on(const Json& trouble) {
  if (trouble == "peer_lost_state") {
    return "the peer's sequence numbers have restarted, so it has probably lost its state.\n"
           "  Set a new key for the peer's outbound SA and this end's inbound SA.";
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
    line += fmt::format("{}{} link {} (MTU {})", line.empty() ? "\nports: " : ", ",
                        printable(port.value("name", "")), port["link_up"] ? "up" : "DOWN",
                        port["mtu"].dump());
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
  for (const char* direction : kDirectionWords) {
    for (const auto& reason : status["drops"][direction].items()) {
      drops += drop_row(reason.key(), direction, reason.value(),
                        status["drops_per_second"][direction][reason.key()]);
    }
  }
  if (!drops.empty())
    drops = fmt::format("\n{:22}{:9}{:>14}  {:>11}\n", "DROPPED", "", "PACKETS", "NOW") + drops;
  drops += advice_for(status["tunnels"]);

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
  Json before = sample(client);
  for (size_t shown = 0; count == 0 || shown < count; ++shown) {
    std::this_thread::sleep_for(std::chrono::duration<double>(options.interval));
    Json after = sample(client);
    const Json status = with_rates(before, after);
    before = std::move(after);
    winsize screen{};
    if (options.daemon.json) {
      fmt::print("{}", control::as_line(status));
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
