#include "tools/cli/status_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

namespace warpseal::cli {
namespace {

using control::Json;

// Every link has such frames, and they are no fault.
constexpr std::array kChatter{"not_for_us", "host_chatter"};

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

std::string key_exchange_of(const Json& tunnel) {
  if (!tunnel.contains("ike")) return "";
  const Json& ike = tunnel["ike"];
  if (!ike["key_exchange"].is_string()) return "-";
  return printable(ike["key_exchange"].get<std::string>()) +
         (ike.value("post_quantum", false) ? " (post-quantum)" : "");
}

std::string tunnel_table(std::span<const Json* const> tunnels) {
  const auto text_of = [](const Json& tunnel, const char* name, const char* otherwise) {
    return tunnel[name].is_string() ? printable(tunnel[name].get<std::string>()) : otherwise;
  };
  const bool has_ike =
      std::ranges::any_of(tunnels, [](const Json* tunnel) { return tunnel->contains("ike"); });
  size_t name_width = 6;
  size_t peer_width = 4;
  size_t suite_width = 5;
  for (const Json* tunnel : tunnels) {
    name_width = std::max(name_width, text_of(*tunnel, "name", "").size());
    peer_width = std::max(peer_width, text_of(*tunnel, "remote", "").size());
    suite_width = std::max(suite_width, text_of(*tunnel, "suite", "").size());
  }
  std::string table;
  const auto add_row = [&](const std::array<std::string, 12>& cells, const std::string& last) {
    table += fmt::format("{:{}}  {:5}  {:{}}  {:{}}  {:>4}  {:>10}  {:>10}", cells[0], name_width,
                         cells[1], cells[2], peer_width, cells[3], suite_width, cells[4], cells[5],
                         cells[6]);
    table += fmt::format("  {:>8}{}{}\n", fmt::join(std::span(cells).subspan(7), "  "),
                         last.empty() ? "" : "  ", last);
  };
  add_row({"TUNNEL", "STATE", "PEER", "SUITE", "MTU", "ENCRYPT", "DECRYPT", "SENT", "RECEIVED",
           "DROPS", "SILENT", "SA AGE"},
          has_ike ? "KEY EXCHANGE" : "");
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
         as_age(tunnel->value("sa_age_seconds", Json()))},
        key_exchange_of(*tunnel));
  }
  return table;
}

std::string client_table(const Json& tunnels) {
  constexpr std::string_view kRow = "{:16}  {:16}  {:16}  {}\n";
  std::string rows;
  for (const Json& tunnel : tunnels) {
    for (const Json& client : tunnel.value(Json::json_pointer("/ike/clients"), Json::array())) {
      const auto addresses = client["virtual_addresses"].get<std::vector<std::string>>();
      rows += fmt::format(kRow, printable(tunnel.value("name", "")), client.value("remote", ""),
                          fmt::format("{}", fmt::join(addresses, ", ")),
                          printable(client.value("id", "")));
    }
  }
  if (rows.empty()) return rows;
  return "\n" + fmt::format(kRow, "TUNNEL", "CLIENT", "VIRTUAL ADDRESS", "IDENTITY") + rows;
}

std::string advice_on(const Json& trouble) {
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

std::string advice_on_ike(const Json& failure) {
  return fmt::format("{}.\n  {}.", printable(failure.value("cause", "")),
                     printable(failure.value("remedy", "")));
}

std::string advice_for(const Json& tunnels) {
  constexpr size_t kMaxShown = 5;
  std::string advice;
  size_t count = 0;
  for (const Json& tunnel : tunnels) {
    const Json trouble = tunnel.value("trouble", Json());
    const Json failure = tunnel.value(Json::json_pointer("/ike/failure"), Json());
    if ((trouble.is_null() && failure.is_null()) || ++count > kMaxShown) continue;
    advice += fmt::format("\n{}: {}\n", printable(tunnel.value("name", "")),
                          failure.is_null() ? advice_on(trouble) : advice_on_ike(failure));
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

}  // namespace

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
  return head + "\n\n" + tunnel_table(tunnels) +
         (max_lines ? "" : client_table(status["tunnels"])) + drops;
}

}  // namespace warpseal::cli
