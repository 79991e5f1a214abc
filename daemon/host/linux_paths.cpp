#include "daemon/host/linux_paths.h"

#include <utility>

namespace warpseal::host {

bool LinuxPaths::use(const LinuxInterfaces& interfaces) {
  const auto topology = gateway_.snapshot()->topology;
  if (topology == topology_ && interfaces == interfaces_) return false;
  topology_ = topology;
  interfaces_ = interfaces;
  return is_stale_ = true;
}

std::shared_ptr<const LinuxPaths::List> LinuxPaths::list_for(const LinuxTarget& target, VrfId vrf) {
  if (lists_.size() >= next_purge_) {
    std::erase_if(lists_, [&](const auto& one) {
      return one.second.use_count() == 1 && !objects_.contains(one.second->target.object);
    });
    next_purge_ = 2 * lists_.size() + 1024;
  }
  std::shared_ptr<List>& list = lists_[{target, vrf}];
  if (list == nullptr) {
    list = std::make_shared<List>(paths_for(target, vrf), target);
  } else if (is_stale_ && list->get().is_void()) {
    gateway_.rib().replace(*list, paths_for(target, vrf));
    has_revived_ |= !list->get().is_void();
  }
  return list;
}

LinuxTarget LinuxPaths::expand(uint32_t id) const {
  LinuxTarget target;
  const auto add = [&](uint32_t member, uint16_t weight) {
    const auto found = objects_.find(member);
    if (found == objects_.end()) return;
    if (found->second.is_blackhole) target.type = RouteType::kBlackhole;
    target.hops.push_back({found->second.hop.interface, found->second.hop.gateway, weight});
  };
  const auto found = objects_.find(id);
  if (found == objects_.end() || found->second.group.empty()) {
    add(id, 1);
  } else {
    for (const auto [member, weight] : found->second.group) add(member, weight);
  }
  return target;
}

std::optional<Neighbour> LinuxPaths::router_for(const LinuxHop& hop, VrfId vrf) const {
  const auto port = interfaces_.ports.find(hop.interface);
  if (port == interfaces_.ports.end() || !hop.gateway || is_tenant(vrf)) return std::nullopt;
  const Topology::PortInfo& info = topology_->ports()[port->second];
  for (const Interface& interface : info.interfaces) {
    if (interface.vrf == vrf && info.shares_with_host(interface) &&
        interface.link.reaches(*hop.gateway) && !interface.link.owns(*hop.gateway)) {
      return Neighbour{*hop.gateway, interface.id};
    }
  }
  return std::nullopt;
}

Paths LinuxPaths::paths_for(const LinuxTarget& target, VrfId vrf) const {
  const LinuxTarget expanded = target.object != 0 ? expand(target.object) : target;
  // A blackhole for the sites' prefixes must not cut off the peers.
  if (expanded.type != RouteType::kUnicast)
    return vrf == VrfId::kCipher ? Paths{} : Paths{expanded.type};
  Paths into_tunnels;
  Paths to_routers;
  for (const LinuxHop& hop : expanded.hops) {
    const auto tunnel = interfaces_.tunnels.find(hop.interface);
    if (tunnel != interfaces_.tunnels.end() && tunnel->second.vrf == vrf) {
      if (into_tunnels.has_tunnel(tunnel->second.identity)) continue;
      into_tunnels.list.push_back({.tunnel = tunnel->second.identity, .weight = hop.weight});
    } else if (const auto router = router_for(hop, vrf)) {
      to_routers.list.push_back({.router = *router, .weight = hop.weight});
    }
  }
  Paths paths = std::move(into_tunnels.is_void() ? to_routers : into_tunnels);
  paths.list.resize(std::min(paths.list.size(), limits::kPaths));
  return paths;
}

bool LinuxPaths::put(LinuxNextHop object) {
  const uint32_t id = object.id;
  if (objects_.size() >= limits::kNextHopObjects && !objects_.contains(id)) return false;
  dumped_.insert(id);
  objects_[id] = std::move(object);
  return is_stale_ = true;
}

bool LinuxPaths::erase(uint32_t id) {
  objects_.erase(id);
  dumped_.erase(id);
  is_stale_ = true;
  for (auto at = lists_.lower_bound({{.object = id}, VrfId::kMain});
       at != lists_.end() && at->second->target.object == id; ++at) {
    if (at->second.use_count() > 1) return true;
  }
  return false;
}

void LinuxPaths::end_dump() {
  is_stale_ |=
      std::erase_if(objects_, [&](const auto& one) { return !dumped_.contains(one.first); }) != 0;
}

bool LinuxPaths::has_object_on(unsigned interface) const {
  return std::ranges::any_of(
      objects_, [&](const auto& one) { return one.second.hop.interface == interface; });
}

bool LinuxPaths::refresh() {
  if (!std::exchange(is_stale_, false)) return false;
  for (const auto& [key, list] : lists_) {
    const bool was_void = list->get().is_void();
    gateway_.rib().replace(*list, paths_for(key.first, key.second));
    has_revived_ |= was_void && !list->get().is_void();
  }
  return std::exchange(has_revived_, false);
}

}  // namespace warpseal::host
