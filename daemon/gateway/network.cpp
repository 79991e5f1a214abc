#include "daemon/gateway/network.h"

#include <set>

#include "common/refusal.h"

namespace warpseal {
namespace {

bool any_owns(std::span<const Link> links, const Address& address) {
  return std::ranges::any_of(
      links, [&](const Link& link) { return !is_tenant(link.vrf) && link.owns(address); });
}

// Nothing if both sides of the port reach the address.
std::optional<LinkIndex> link_to(std::span<const Link> links, const Address& address,
                                 std::optional<Vlan> vlan) {
  const auto reaches = [&](const Link& candidate) {
    return !is_tenant(candidate.vrf) && candidate.reaches(address) &&
           candidate.vlan == vlan.value_or(candidate.vlan);
  };
  const auto link = std::ranges::find_if(links, reaches);
  const auto is_on_other_side = [&](const Link& other) {
    return reaches(other) && other.role != link->role;
  };
  if (link == links.end() || std::ranges::any_of(links, is_on_other_side)) return std::nullopt;
  return static_cast<LinkIndex>(link - links.begin());
}

// A /32 or /128 address has no subnet, so any router may be on its link.
std::optional<LinkIndex> link_to_router(std::span<const Link> links, const Address& via,
                                        std::optional<Vlan> vlan) {
  if (const auto link = link_to(links, via, vlan)) return link;
  const auto is_host_address = [&](const Prefix& own) {
    return own.address.is_ipv6 == via.is_ipv6 && own.length == 8 * via.size();
  };
  const auto is_possible = [&](const Link& link) {
    return !is_tenant(link.vrf) && link.vlan == vlan.value_or(link.vlan) &&
           std::ranges::any_of(link.addresses, is_host_address);
  };
  if (std::ranges::count_if(links, is_possible) != 1) return std::nullopt;
  return static_cast<LinkIndex>(std::ranges::find_if(links, is_possible) - links.begin());
}

Refusal on_either_side(const Address& address) {
  return {Refusal::kInvalid,
          to_string(address) + " could be on either side of that port; give its VLAN"};
}

bool has_both_roles(std::span<const Link> links) {
  return std::ranges::any_of(links, [](const Link& one) { return one.role.has_value(); });
}

Refusal not_added(const std::string& what) {
  return {Refusal::kNotFound,
          what + " was not added at run time; if it is in the configuration, edit that and reload"};
}

}  // namespace

void Network::configure(const PortConfig& config) {
  role_ = config.role;
  mtu_ = config.mtu;
  announces_ = config.announces;
  carries_ospf_ = config.carries_ospf;
  links_ = config.links;
  routes_ = config.routes;
  neighbours_ = config.neighbours;
  std::erase_if(added_addresses_,
                [&](const auto& added) { return any_owns(links_, added.first.address); });
}

void Network::add_address(const Prefix& address, std::optional<Vlan> vlan) {
  const std::string shown = to_string(address.address);
  const std::vector<Link> all = links();
  if (all.empty()) throw Refusal(Refusal::kUnsupported, "at layer 2 the plain port has no address");
  if (!address.address.is_unicast()) throw Refusal(Refusal::kInvalid, shown + " is not unicast");
  if (address.address.is_ipv6 && mtu_ < limits::kMinIpv6Mtu) {
    throw Refusal(Refusal::kUnsupported, "the port's MTU is too low for IPv6");
  }
  if (any_owns(all, address.address)) throw Refusal(Refusal::kExists, "the port has " + shown);
  size_t count = 0;
  for (const Link& link : all) count += link.addresses.size();
  if (count >= limits::kPortAddresses) {
    throw Refusal(Refusal::kLimit, fmt::format("the port has {} addresses already", count));
  }
  const size_t first_main = std::ranges::find(all, VrfId::kMain, &Link::vrf) - all.begin();
  if (has_both_roles(all) && !vlan && !link_to(all, address.address, std::nullopt)) {
    throw on_either_side(address.address);
  }
  const size_t link = vlan ? std::ranges::find(all, *vlan, &Link::vlan) - all.begin()
                           : link_to(all, address.address, std::nullopt).value_or(first_main);
  if (link == all.size() && vlan) throw Refusal(Refusal::kNotFound, "the port has no such VLAN");
  if (link == all.size() || is_tenant(all[link].vrf)) {
    throw Refusal(Refusal::kUnsupported,
                  "that link is in a VRF; edit the configuration and reload");
  }
  added_addresses_.emplace_back(address, link);
}

void Network::remove_address(const Address& address) {
  const auto is_it = [&](const auto& added) { return added.first.address == address; };
  if (std::erase_if(added_addresses_, is_it) == 0) throw not_added(to_string(address));
}

void Network::add_route(const Prefix& to, const Address& via, std::optional<Vlan> vlan) {
  const std::vector<Link> all = links();
  const auto link = link_to_router(all, via, vlan);
  if (!link && !vlan && has_both_roles(all)) throw on_either_side(via);
  if (!via.is_unicast() || any_owns(all, via) || !link) {
    throw Refusal(Refusal::kInvalid, to_string(via) + " is not a neighbour on that port");
  }
  const auto is_same = [&](const Route& route) {
    return route.to == to.network() && !is_tenant(all[route.link].vrf) &&
           all[route.link].role == all[*link].role;
  };
  if (added_routes_.contains(to.network()) || std::ranges::any_of(routes(), is_same)) {
    throw Refusal(Refusal::kExists, "the port has a route to " + to_string(to.network()));
  }
  if (added_routes_.size() >= limits::kRoutes / 2) {
    throw Refusal(Refusal::kLimit, fmt::format("{} routes have been added", added_routes_.size()));
  }
  added_routes_.emplace(to.network(), AddedRoute{via, vlan});
}

void Network::remove_route(const Prefix& to) {
  if (added_routes_.erase(to.network()) == 0) throw not_added("the route to " + to_string(to));
}

std::vector<Link> Network::links() const {
  std::vector<Link> all = links_;
  for (const auto& [address, link] : added_addresses_) {
    all[link].addresses.push_back(address);
    all[link].added.push_back(address.address);
  }
  return all;
}

// An added route rests while the configuration has the same one, or its router is out of reach.
std::vector<Route> Network::routes() const {
  std::vector<Route> all = routes_;
  std::set<std::pair<std::optional<Role>, Prefix>> taken;
  for (const Route& route : all) {
    if (!is_tenant(links_[route.link].vrf)) taken.emplace(links_[route.link].role, route.to);
  }
  const auto add = [&](const Route& route) {
    if (taken.emplace(links_[route.link].role, route.to).second) all.push_back(route);
  };
  for (const auto& [address, link] : added_addresses_) {
    if (!address.address.is_link_local()) add({address.network(), std::nullopt, link});
  }
  const std::vector<Link> own = links();
  for (const auto& [to, added] : added_routes_) {
    if (const auto link = link_to_router(own, added.via, added.vlan)) add({to, added.via, *link});
  }
  return all;
}

PortSpec Network::make_spec(Port& port, const HostQueues* host) const {
  return {&port, host, role_, links(), routes(), neighbours_, announces_, carries_ospf_};
}

}  // namespace warpseal
