#include "pipeline/stack/topology.h"

#include <set>

#include "pipeline/net/ndp.h"

namespace warpseal {
namespace {

std::vector<Address> routers_outside(const Link& link, size_t index,
                                     std::span<const Route> routes) {
  std::set<Address> routers;
  for (const Route& route : routes) {
    if (route.link == index && route.via && !link.reaches(*route.via)) routers.insert(*route.via);
  }
  return {routers.begin(), routers.end()};
}

}  // namespace

Vrf::Vrf(std::vector<const Interface*> members, std::span<const Route> routes,
         const RouteTable& its_table)
    : interfaces(std::move(members)), fib(routes), table(its_table) {
  for (const Interface* interface : interfaces) {
    for (const Prefix& own : interface->link.addresses) {
      addresses_.emplace_back(own.address, interface);
    }
  }
  std::ranges::sort(addresses_);
}

const Interface* Vrf::owner_of(const Address& address) const {
  const auto found = std::ranges::lower_bound(addresses_, address, {},
                                              [](auto& own) -> auto& { return own.first; });
  return found != addresses_.end() && found->first == address ? found->second : nullptr;
}

std::optional<Address> Vrf::source_on(const Interface& interface, const Address& peer) const {
  for (const Prefix& own : interface.link.addresses) {
    if (own.contains(peer)) return own.address;
  }
  const auto first_on = [&](const Interface& where) -> std::optional<Address> {
    for (const auto& [own, length] : where.link.addresses) {
      if (own.is_ipv6 == peer.is_ipv6 && own.is_link_local() == peer.is_link_local()) return own;
    }
    return std::nullopt;
  };
  std::optional<Address> source = first_on(interface);
  for (size_t i = 0; !source && i < interfaces.size(); ++i) source = first_on(*interfaces[i]);
  return source;
}

const Interface* Topology::PortInfo::find(Vlan vlan) const {
  if (vlan.outer == 0) return by_vlan[vlan.inner];
  const auto found =
      std::ranges::find(interfaces, vlan, [](const Interface& one) { return one.link.vlan; });
  return found == interfaces.end() ? nullptr : &*found;
}

Topology::Topology(std::span<const PortSpec> specs, const std::deque<RouteTable>& tables,
                   const HostQueues& tunnel_host)
    : tunnel_host_(tunnel_host) {
  size_t count = 0;
  for (const PortSpec& spec : specs) count += std::max<size_t>(spec.links.size(), 1);
  interfaces_.reserve(count);  // they are pointed to from now on
  std::vector<std::vector<const Interface*>> members(tables.size());
  std::vector<std::vector<Route>> routes(tables.size());
  std::set<std::pair<VrfId, Prefix>> routed;

  for (const PortSpec& spec : specs) {
    const auto first = static_cast<InterfaceId>(interfaces_.size());
    const auto id = static_cast<PortId>(ports_.size());
    PortInfo& port = ports_.emplace_back(
        PortInfo{*spec.device, spec.host, spec.role, spec.announces, spec.carries_ospf});
    port.by_vlan.resize(Vlan::kIdMask + 1);
    const bool has_ipv6 = std::ranges::any_of(spec.links, &Link::has_ipv6);
    for (Link link : spec.links.empty() ? std::vector<Link>(1) : spec.links) {
      if (link.has_ipv6()) link.addresses.push_back({ndp::link_local_of(port.device.mac()), 64});
      link.routers = routers_outside(link, interfaces_.size() - first, spec.routes);
      const Role role = link.role.value_or(spec.role);
      const Interface& added = interfaces_.emplace_back(
          Interface{.id = static_cast<InterfaceId>(interfaces_.size()),
                    .port = id,
                    .role = role,
                    .vrf = role == Role::kCipher ? VrfId::kCipher : link.vrf,
                    .mac = port.device.mac(),
                    .accepts_ipv6 = has_ipv6,
                    .mtu = port.device.mtu(),
                    .link = link});
      port.has_both_roles |= role != spec.role;
      members[index_of(added.vrf)].push_back(&added);
      if (link.vlan.outer == 0) port.by_vlan[link.vlan.inner] = &added;
    }
    port.interfaces = std::span(interfaces_).subspan(first);
    for (StaticNeighbour neighbour : spec.neighbours) {
      neighbour.link += first;
      port.neighbours.push_back(neighbour);
    }
    for (Route route : spec.routes) {
      const VrfId vrf = interfaces_[route.link += first].vrf;
      if (routed.emplace(vrf, route.to).second) routes[index_of(vrf)].push_back(route);
      if (vrf == VrfId::kCipher) uplink_routes_.emplace(std::pair(route.link, route.to), route);
    }
  }
  if (members[index_of(VrfId::kCipher)].size() > 1) {
    std::map<PortId, std::vector<Route>> by_port;
    std::set<std::pair<PortId, Prefix>> taken;
    for (const auto& [key, route] : uplink_routes_) {
      const PortId port = interfaces_[route.link].port;
      if (taken.emplace(port, route.to).second) by_port[port].push_back(route);
    }
    for (const auto& [port, its] : by_port) uplinks_.try_emplace(port, its, Fib::Use::kCached);
  }
  for (size_t i = 0; i < tables.size(); ++i) vrfs_.emplace_back(members[i], routes[i], tables[i]);
}

std::optional<RouteMatch> Topology::match(VrfId id, const Address& destination) const {
  if (!destination.is_unicast()) return std::nullopt;
  const Route* on_link = vrf(id).fib.find(destination);
  const auto other = vrf(id).table.match(destination);
  if (other && (on_link == nullptr || other->to.length > on_link->to.length)) {
    return RouteMatch{other->to, nullptr, other->best, &other->best->paths->get()};
  }
  return on_link != nullptr ? std::optional(RouteMatch{on_link->to, on_link}) : std::nullopt;
}

std::optional<NextHop> Topology::route(VrfId id, const Address& destination) const {
  const auto found = match(id, destination);
  if (!found || !found->leads_to_a_link()) return std::nullopt;
  if (found->on_link != nullptr) return next_hop_by(*found->on_link, destination);
  return next_hop_by(*found->paths, destination, nullptr);
}

std::optional<NextHop> Topology::route(VrfId id, const Address& source,
                                       const Address& destination) const {
  const Interface* owner =
      id == VrfId::kCipher && !uplinks_.empty() ? vrf(id).owner_of(source) : nullptr;
  const auto next = owner != nullptr ? route_from(*owner, destination) : std::nullopt;
  return next ? next : route(id, destination);
}

// The longest prefix of the owner's port. Between its VLANs' equal prefixes, the owner's wins.
std::optional<NextHop> Topology::route_from(const Interface& owner,
                                            const Address& destination) const {
  if (!destination.is_unicast()) return std::nullopt;
  const auto fib = uplinks_.find(owner.port);
  const Route* route = fib != uplinks_.end() ? fib->second.find(destination) : nullptr;
  const auto learnt = vrf(VrfId::kCipher).table.match(destination, [&](const Paths& paths) {
    return next_hop_by(paths, destination, &owner).has_value();
  });
  if (learnt && (route == nullptr || learnt->to.length > route->to.length)) {
    if (auto next = next_hop_by(learnt->best->paths->get(), destination, &owner)) return next;
  }
  if (route == nullptr) return std::nullopt;
  const auto own = uplink_routes_.find({owner.id, route->to});
  return next_hop_by(own != uplink_routes_.end() ? own->second : *route, destination);
}

NextHop Topology::next_hop_by(const Route& route, const Address& destination) const {
  return {&interfaces_[route.link], route.via.value_or(destination)};
}

std::optional<NextHop> Topology::next_hop_by(const Paths& paths, const Address& destination,
                                             const Interface* owner) const {
  if (!paths.leads_to_routers()) return std::nullopt;
  const Path* best = nullptr;
  const auto rank_of = [&](const Path& path) {
    return std::pair(owner != nullptr && path.router.link == owner->id,
                     score_of(path, destination.hash()));
  };
  for (const Path& path : paths.list) {
    if (owner != nullptr && interfaces_[path.router.link].port != owner->port) continue;
    if (best == nullptr || rank_of(path) > rank_of(*best)) best = &path;
  }
  if (best == nullptr) return std::nullopt;
  return NextHop{&interfaces_[best->router.link], best->router.address};
}

// Between equal prefixes, such as two default routes, the packet crosses. A tenant's never does.
VrfId Topology::vrf_for_bypass(VrfId from, const Address& destination) const {
  if (is_tenant(from)) return from;
  const VrfId across = from == VrfId::kMain ? VrfId::kCipher : VrfId::kMain;
  const auto near = match(from, destination);
  const auto far = match(across, destination);
  const bool stays = near && (!far || near->to.length > far->to.length);
  return stays && !vrf(across).owns(destination) ? from : across;
}

std::optional<Address> Topology::source_towards(VrfId id, const Address& destination) const {
  if (vrf(id).interfaces.empty()) return std::nullopt;
  const NextHop next =
      route(id, destination).value_or(NextHop{vrf(id).interfaces.front(), destination});
  const bool helps = next.address.is_ipv6 == destination.is_ipv6 && !next.address.is_link_local();
  return vrf(id).source_on(*next.interface, helps ? next.address : destination);
}

}  // namespace warpseal
