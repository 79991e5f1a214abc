#include "daemon/control/route_operations.h"

#include "pipeline/lane/tunnel_routing.h"

namespace warpseal::control {
namespace {

constexpr size_t kPrefixesPerPage = 1000;

VrfId read_vrf(Gateway& gateway, const Field& request) {
  const auto field = request.find("vrf");
  if (!field) return VrfId::kMain;
  const auto& vrfs = gateway.rib().vrfs();
  const auto found = std::ranges::find(vrfs, field->text(), &VrfConfig::name);
  if (found == vrfs.end()) throw Refusal(Refusal::kNotFound, "there is no VRF of that name");
  return static_cast<VrfId>(found - vrfs.begin());
}

StaticRoute read_route(Gateway& gateway, const Field& request) {
  StaticRoute route{request["to"].prefix()};
  if (const auto type = request.find("type")) {
    route.type =
        static_cast<RouteType>(type->choice({kRouteTypeNames.begin(), kRouteTypeNames.end()}));
  }
  if (route.type == RouteType::kUnicast) {
    request.allow_only({"to", "type", "tunnel", "metric", "weight"});
    route.tunnel = request["tunnel"].text();
  } else {
    request.allow_only({"to", "type", "vrf", "metric"});
    route.vrf = read_vrf(gateway, request);
    if (route.vrf == VrfId::kCipher) throw request["vrf"].invalid("a VRF of the plain side");
  }
  if (const auto metric = request.find("metric")) route.metric = metric->number(0, UINT32_MAX);
  if (const auto weight = request.find("weight")) route.weight = weight->number(1, 256);
  return route;
}

class RouteLister {
 public:
  RouteLister(Gateway& gateway, VrfId vrf)
      : gateway_(gateway), snapshot_(gateway.snapshot()), vrf_(vrf) {}

  Json get(const Address& address) const {
    Json routes = Json::array();
    const auto match = snapshot_->topology->match(vrf_, address);
    if (match && match->on_link != nullptr) routes.push_back(describe(*match->on_link));
    if (match) add_all(match->to, match->best, routes);
    return {{"routes", std::move(routes)}};
  }

  Json list(const std::optional<Prefix>& after) const {
    const Vrf& vrf = snapshot_->topology->vrf(vrf_);
    std::map<Prefix, std::pair<const Route*, const RouteTable::Entry*>> page;
    vrf.table.for_each(after, [&](const Prefix& to, const RouteTable::Entry& first) {
      page[to].second = &first;
      return page.size() <= kPrefixesPerPage;
    });
    for (const Route& route : vrf.fib.routes()) {
      if (route.to > after) page[route.to].first = &route;
    }
    Json answer{{"routes", Json::array()}, {"next", nullptr}};
    size_t count = 0;
    for (const auto& [to, both] : page) {
      if (both.first != nullptr) answer["routes"].push_back(describe(*both.first));
      add_all(to, both.second, answer["routes"]);
      if (++count < kPrefixesPerPage) continue;
      answer["next"] = to_string(to);
      break;
    }
    return answer;
  }

 private:
  Json describe_link(InterfaceId id, const std::optional<Address>& via) const {
    const Interface& interface = snapshot_->topology->interface(id);
    Json path{{"port", gateway_.port_name(interface.port)}};
    for (const uint16_t tag : {interface.link.vlan.outer, interface.link.vlan.inner}) {
      if (tag != 0) path["vlan"].push_back(tag);
    }
    if (via) path["via"] = to_string(*via);
    return path;
  }

  static Json describe(const Prefix& to, std::string_view source, uint32_t metric, RouteType type) {
    return {{"to", to_string(to)},
            {"source", source},
            {"metric", metric},
            {"type", kRouteTypeNames[static_cast<size_t>(type)]},
            {"paths", Json::array()}};
  }

  Json describe(const Route& route) const {
    Json shown = describe(route.to, route.via ? "static" : "connected", 0, RouteType::kUnicast);
    shown["paths"].push_back(describe_link(route.link, route.via));
    return shown;
  }

  void add_all(const Prefix& to, const RouteTable::Entry* route, Json& routes) const {
    constexpr std::array<std::string_view, 4> kSources{"connected", "static", "added", "linux"};
    for (; route != nullptr; route = route->backup()) {
      const Paths& paths = route->paths->get();
      if (paths.is_void()) continue;
      Json shown =
          describe(to, kSources[static_cast<size_t>(route->source)], route->metric, paths.type);
      for (const Path& path : paths.list) {
        const Tunnel* tunnel = tunnel_on(path, vrf_, *snapshot_->tunnels);
        if (path.tunnel && tunnel == nullptr) continue;
        Json& added = shown["paths"].emplace_back(
            tunnel != nullptr ? Json{{"tunnel", tunnel->spec.name},
                                     {"up", !tunnel->child_sas().senders().empty()}}
                              : describe_link(path.router.link, path.router.address));
        added["weight"] = path.weight;
      }
      routes.push_back(std::move(shown));
    }
  }

  const Gateway& gateway_;
  std::shared_ptr<const Snapshot> snapshot_;
  VrfId vrf_;
};

}  // namespace

std::optional<Json> operate_on_routes(Gateway& gateway, const std::string& operation,
                                      const Field& request) {
  if (operation == "get_route") {
    request.allow_only({"address", "vrf"});
    return RouteLister(gateway, read_vrf(gateway, request)).get(request["address"].address());
  }
  if (operation == "list_routes") {
    request.allow_only({"vrf", "after"});
    const auto after = request.find("after");
    Json answer = RouteLister(gateway, read_vrf(gateway, request))
                      .list(after ? std::optional(after->prefix()) : std::nullopt);
    for (const VrfConfig& vrf : gateway.rib().vrfs()) answer["vrfs"].push_back(vrf.name);
    return answer;
  }
  const bool adds = operation == "add_route";
  if ((!adds && operation != "delete_route") || !(request.find("tunnel") || request.find("type"))) {
    return std::nullopt;
  }
  const StaticRoute route = read_route(gateway, request);
  adds ? gateway.rib().add(route) : gateway.rib().remove(route);
  gateway.publish_routes();
  return Json::object();
}

}  // namespace warpseal::control
