// warpseal route show, and route get.
#include "tools/cli/routes.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "daemon/control/client.h"
#include "tools/cli/daemon_flags.h"

namespace warpseal::cli {
namespace {

using control::Json;

struct RouteQuery {
  DaemonFlags daemon;
  std::optional<std::string> vrf;
  std::string address;
};

std::string describe_path(const Json& path, bool has_others) {
  std::string text;
  if (path.contains("tunnel")) {
    text = fmt::format("tunnel {}{}", printable(path.value("tunnel", "")),
                       path.value("up", false) ? "" : " (down)");
  } else {
    const auto tags = path.value("vlan", std::vector<unsigned>());
    text = fmt::format("{}{} port{}{}",
                       path.contains("via") ? "via " + path.value("via", "") + ", " : "",
                       path.value("port", ""), tags.empty() ? "" : ", VLAN ", fmt::join(tags, "."));
  }
  return has_others ? fmt::format("{}, weight {}", text, path.value("weight", 1U)) : text;
}

void print_route(const Json& route) {
  std::vector<std::string> paths;
  for (const Json& path : route["paths"])
    paths.push_back(describe_path(path, route["paths"].size() > 1));
  if (route["type"] != "unicast") paths = {route.value("type", "")};
  fmt::print("  {:<20} {:<9} metric {:<5} {}\n", route.value("to", ""), route.value("source", ""),
             route.value("metric", 0U), fmt::join(paths, "; "));
}

// A page at a time, since there may be millions.
bool show(const RouteQuery& query) {
  control::Client client(query.daemon.socket_path());
  const std::vector<std::string> vrfs =
      query.vrf ? std::vector{*query.vrf}
                : client.demand({{"op", "list_routes"}}).value("vrfs", std::vector<std::string>());
  for (const std::string& vrf : vrfs) {
    for (Json request{{"op", "list_routes"}, {"vrf", vrf}};;) {
      Json page = client.demand(request);
      if (!query.daemon.json && !request.contains("after")) fmt::print("VRF {}\n", printable(vrf));
      for (Json& route : page["routes"]) {
        route["vrf"] = vrf;
        query.daemon.json ? fmt::print("{}\n", control::as_text(route)) : print_route(route);
      }
      if (page["next"].is_null()) break;
      request["after"] = page["next"];
    }
  }
  return true;
}

bool get(const RouteQuery& query) {
  const std::string vrf = query.vrf.value_or("main");
  const Json answer = control::Client(query.daemon.socket_path())
                          .demand({{"op", "get_route"}, {"address", query.address}, {"vrf", vrf}});
  const Json& routes = answer["routes"];
  if (query.daemon.json) {
    fmt::print("{}", control::as_line(answer));
  } else if (routes.empty()) {
    spdlog::error("the VRF {} has no route to {}; a policy-based tunnel needs none", printable(vrf),
                  printable(query.address));
  } else {
    fmt::print("{} in VRF {}\n", printable(query.address), printable(vrf));
    for (const Json& route : routes) print_route(route);
  }
  return !routes.empty();
}

}  // namespace

void add_route_reports(CLI::App& route, Task& task) {
  CLI::App& list = *route.add_subcommand("show", "List the routes of each VRF");
  RouteQuery& all = on_command(list, task, show);
  all.daemon.add_to(list);
  list.add_option("--vrf", all.vrf, "Only this one: main, cipher, or one of vrfs");

  CLI::App& find = *route.add_subcommand("get", "Show the routes for an address, best first");
  RouteQuery& one = on_command(find, task, get);
  one.daemon.add_to(find);
  find.add_option("ADDRESS", one.address, "As in 10.2.0.9")->required();
  find.add_option("--vrf", one.vrf, "Default: main");
  find.footer("The exit code is 1 if there is no route.");
}

}  // namespace warpseal::cli
