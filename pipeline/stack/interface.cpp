#include "pipeline/stack/interface.h"

#include "pipeline/net/ndp.h"

namespace warpseal {
namespace {

std::vector<Link> with_link_local(std::vector<Link> links, const Mac& mac) {
  for (Link& link : links) {
    if (link.has_ipv6()) link.addresses.push_back({ndp::link_local_of(mac), 64});
  }
  return links;
}

}  // namespace

Interface::Interface(Port& device, std::vector<Link> own_links, std::vector<StaticNeighbour> known,
                     std::span<const Route> ways)
    : port(device),
      links(with_link_local(std::move(own_links), device.mac())),
      neighbours(std::move(known)),
      routes(ways) {
  for (const Link& link : links) {
    for (const Prefix& own : link.addresses) {
      own.address.is_ipv6 ? ipv6_.push_back(own.address) : ipv4_.push_back(own.address.ipv4());
    }
  }
  std::ranges::sort(ipv6_);
  if (ipv4_.empty()) return;
  lowest_ipv4_ = std::ranges::min(ipv4_).bits;
  ipv4_span_ = std::ranges::max(ipv4_).bits - lowest_ipv4_;
}

std::optional<LinkIndex> Interface::link_of(Vlan vlan) const {
  const auto link = std::ranges::find(links, vlan, &Link::vlan);
  if (link == links.end()) return std::nullopt;
  return static_cast<LinkIndex>(link - links.begin());
}

std::optional<Address> Interface::source_on(LinkIndex link, const Address& peer) const {
  for (const Prefix& own : links[link].addresses) {
    if (own.contains(peer)) return own.address;
  }
  const auto first_on = [&](const Link& where) -> std::optional<Address> {
    for (const auto& [own, length] : where.addresses) {
      if (own.is_ipv6 == peer.is_ipv6 && own.is_link_local() == peer.is_link_local()) return own;
    }
    return std::nullopt;
  };
  std::optional<Address> source = first_on(links[link]);
  for (size_t i = 0; !source && i < links.size(); ++i) source = first_on(links[i]);
  return source;
}

std::optional<Address> Interface::source_towards(const Address& destination) const {
  const Neighbour next = routes.next_hop(destination).value_or(Neighbour{destination});
  const bool helps = next.address.is_ipv6 == destination.is_ipv6 && !next.address.is_link_local();
  return source_on(next.link, helps ? next.address : destination);
}

}  // namespace warpseal
