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

Vrf::Vrf(std::vector<const Interface*> members, std::span<const Route> routes)
    : interfaces(std::move(members)), fib(routes) {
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

Topology::Topology(std::span<const PortSpec> specs) {
  size_t count = 0;
  for (const PortSpec& spec : specs) count += std::max<size_t>(spec.links.size(), 1);
  interfaces_.reserve(count);  // they are pointed to from now on
  std::array<std::vector<const Interface*>, 2> members;
  std::array<std::vector<Route>, 2> routes;
  std::set<std::pair<Role, Prefix>> routed;

  for (const PortSpec& spec : specs) {
    const auto first = static_cast<InterfaceId>(interfaces_.size());
    const auto id = static_cast<PortId>(ports_.size());
    PortInfo& port =
        ports_.emplace_back(PortInfo{*spec.device, spec.host, spec.role, spec.announces});
    port.by_vlan.resize(Vlan::kIdMask + 1);
    const bool has_ipv6 = std::ranges::any_of(spec.links, &Link::has_ipv6);
    for (Link link : spec.links.empty() ? std::vector<Link>(1) : spec.links) {
      if (link.has_ipv6()) link.addresses.push_back({ndp::link_local_of(port.device.mac()), 64});
      link.routers = routers_outside(link, interfaces_.size() - first, spec.routes);
      const Interface& added =
          interfaces_.emplace_back(Interface{.id = static_cast<InterfaceId>(interfaces_.size()),
                                             .port = id,
                                             .role = link.role.value_or(spec.role),
                                             .mac = port.device.mac(),
                                             .accepts_ipv6 = has_ipv6,
                                             .mtu = port.device.mtu(),
                                             .link = link});
      members[static_cast<size_t>(added.role)].push_back(&added);
      if (link.vlan.outer == 0) port.by_vlan[link.vlan.inner] = &added;
    }
    port.interfaces = std::span(interfaces_).subspan(first);
    for (StaticNeighbour neighbour : spec.neighbours) {
      neighbour.link += first;
      port.neighbours.push_back(neighbour);
    }
    for (Route route : spec.routes) {
      const Role role = interfaces_[route.link += first].role;
      if (routed.emplace(role, route.to).second) routes[static_cast<size_t>(role)].push_back(route);
    }
  }
  for (size_t role = 0; role < vrfs_.size(); ++role)
    vrfs_[role].emplace(members[role], routes[role]);
}

std::optional<NextHop> Topology::route(Role role, const Address& destination) const {
  const Route* route = vrf(role).fib.find(destination);
  if (route == nullptr || !destination.is_unicast()) return std::nullopt;
  return NextHop{&interfaces_[route->link], route->via.value_or(destination), route->to.length};
}

// Between equal prefixes, such as two default routes, the packet crosses.
Role Topology::role_for_bypass(Role from, const Address& destination) const {
  const Role across = from == Role::kPlain ? Role::kCipher : Role::kPlain;
  const auto near = route(from, destination);
  const auto far = route(across, destination);
  const bool stays = near && (!far || near->prefix_length > far->prefix_length);
  return stays && !vrf(across).owns(destination) ? from : across;
}

std::optional<Address> Topology::source_towards(Role role, const Address& destination) const {
  const NextHop next =
      route(role, destination).value_or(NextHop{vrf(role).interfaces.front(), destination, 0});
  const bool helps = next.address.is_ipv6 == destination.is_ipv6 && !next.address.is_link_local();
  return vrf(role).source_on(*next.interface, helps ? next.address : destination);
}

}  // namespace warpseal
