#include "daemon/gateway/rib.h"

#include <fmt/format.h>

#include <utility>

#include "common/refusal.h"

namespace warpseal {

Rib::Rib(std::vector<VrfConfig> vrfs) : vrfs_(std::move(vrfs)), tables_(vrfs_.size()) {}

Rib::AddedKey Rib::added_key_of(const StaticRoute& route) {
  return {route.to, route.tunnel, route.type == RouteType::kUnicast ? VrfId::kMain : route.vrf};
}

const Tunnel* Rib::tunnel_of(const StaticRoute& route) const {
  const auto found = route_based_.find(route.tunnel);
  return found != route_based_.end() ? found->second : nullptr;
}

Rib::Key Rib::key_of(const StaticRoute& route, RouteSource source) const {
  const Tunnel* tunnel = tunnel_of(route);
  return {tunnel != nullptr ? tunnel->spec.vrf : route.vrf, route.to, {route.metric, source}};
}

void Rib::include(const StaticRoute& route, RouteSource source) {
  const Tunnel* tunnel = tunnel_of(route);
  if (route.type == RouteType::kUnicast && tunnel == nullptr) return;
  Paths& paths = wanted_[key_of(route, source)];
  if (paths.is_void()) paths.type = route.type;
  if (tunnel != nullptr && paths.type == RouteType::kUnicast &&
      paths.list.size() < limits::kPaths && !paths.has_tunnel(tunnel->identity)) {
    paths.list.push_back({.tunnel = tunnel->identity, .weight = route.weight});
  }
}

void Rib::install(const Key& key) {
  const auto& [vrf, to, rank] = key;
  const auto wanted = wanted_.find(key);
  if (wanted == wanted_.end()) return table(vrf).erase(to, rank);
  const RouteTable::Entry* present = table(vrf).find(to, rank);
  if (present != nullptr && present->paths->get() == wanted->second) return;
  table(vrf).put(to, rank, std::make_shared<PathList>(wanted->second));
}

void Rib::configure(std::span<const StaticRoute> routes,
                    std::shared_ptr<const TunnelTable> tunnels) {
  route_based_.clear();
  tunnels_ = std::move(tunnels);
  const std::map<Key, Paths> before = std::exchange(wanted_, {});
  for (const Tunnel* tunnel : tunnels_->route_based()) {
    route_based_[tunnel->spec.name] = tunnel;
    for (const Prefix& own : tunnel->spec.interface->addresses) {
      if (own.address.is_link_local()) continue;
      include({own.network(), tunnel->spec.name}, RouteSource::kConnected);
    }
  }
  for (const StaticRoute& route : routes) include(route, RouteSource::kFile);
  for (const auto& [key, route] : added_) include(route, RouteSource::kAdded);
  for (const auto& [key, paths] : wanted_) install(key);
  for (const auto& [key, paths] : before) {
    if (!wanted_.contains(key)) old_.push_back(key);
  }
  old_until_.reset();
}

void Rib::add(StaticRoute route) {
  route.to = route.to.network();
  const bool is_unicast = route.type == RouteType::kUnicast;
  if (is_unicast && tunnel_of(route) == nullptr) {
    throw Refusal(Refusal::kNotFound, "no tunnel of that name has an interface");
  }
  const Key key = key_of(route, RouteSource::kAdded);
  const auto same = wanted_.find(key);
  if (added_.contains(added_key_of(route)) ||
      (same != wanted_.end() && !(is_unicast && same->second.leads_into_tunnels()))) {
    throw Refusal(Refusal::kExists,
                  fmt::format("a route to {} has been added already", to_string(route.to)));
  }
  if (same != wanted_.end() && same->second.list.size() >= limits::kPaths) {
    throw Refusal(Refusal::kLimit, fmt::format("the route has {} paths already", limits::kPaths));
  }
  if (added_.size() >= limits::kRoutes) {
    throw Refusal(Refusal::kLimit, fmt::format("{} routes have been added", added_.size()));
  }
  added_.emplace(added_key_of(route), route);
  include(route, RouteSource::kAdded);
  install(key);
}

void Rib::remove(const StaticRoute& route) {
  StaticRoute named = route;
  named.to = route.to.network();
  const auto node = added_.extract(added_key_of(named));
  if (node.empty()) {
    throw Refusal(Refusal::kNotFound,
                  fmt::format("that route to {} was not added at run time; see warpseal route show",
                              to_string(named.to)));
  }
  const Key key = key_of(node.mapped(), RouteSource::kAdded);
  wanted_.erase(key);
  for (auto at = added_.lower_bound({named.to, "", VrfId::kMain});
       at != added_.end() && at->second.to == named.to; ++at) {
    include(at->second, RouteSource::kAdded);
  }
  install(key);
}

void Rib::replace(PathList& list, Paths paths) {
  if (list.get() != paths) replaced_.push_back(list.replace(std::move(paths)));
}

void Rib::publish(Rcu& rcu) {
  if (!old_until_) old_until_ = rcu.latest();
  if (!old_.empty() && rcu.released_by_all() >= *old_until_) {
    for (const Key& key : std::exchange(old_, {})) install(key);
  }
  for (RouteTable& one : tables_) {
    if (auto garbage = one.take_garbage()) replaced_.push_back(std::move(garbage));
  }
  if (replaced_.empty()) return;
  for (auto& garbage : std::exchange(replaced_, {})) rcu.retire(std::move(garbage));
  rcu.publish();
}

}  // namespace warpseal
