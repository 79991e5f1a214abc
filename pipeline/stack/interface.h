#pragma once

#include <vector>

#include "pipeline/io/port.h"
#include "pipeline/stack/fib.h"

namespace warpseal {

// A port with its links, addresses and routes. Each side has its own routes, so that no route can
// lead plaintext to the cipher port. The plain side of a layer-2 tunnel has no links.
class Interface {
 public:
  // A link with IPv6 also gets the link-local address that the port's MAC address gives.
  Interface(Port& device, std::vector<Link> own_links, std::vector<StaticNeighbour> known,
            std::span<const Route> ways);

  bool owns(Ipv4 address) const {
    if (address.bits - lowest_ipv4_ > ipv4_span_) return false;  // as most are
    for (const Ipv4 own : ipv4_) {
      if (own == address) return true;
    }
    return false;
  }
  bool owns(const Address& address) const {
    return address.is_ipv6 ? std::ranges::binary_search(ipv6_, address) : owns(address.ipv4());
  }
  bool has_ipv6() const { return !ipv6_.empty(); }

  std::optional<LinkIndex> link_of(Vlan vlan) const;

  // Our best address of that version, if there is any.
  std::optional<Address> source_on(LinkIndex link, const Address& peer) const;
  std::optional<Address> source_towards(const Address& destination) const;

  Port& port;
  const std::vector<Link> links;
  const std::vector<StaticNeighbour> neighbours;
  const Fib routes;

 private:
  std::vector<Ipv4> ipv4_;
  uint32_t lowest_ipv4_ = 0;
  uint32_t ipv4_span_ = 0;     // up to the highest
  std::vector<Address> ipv6_;  // sorted
};

}  // namespace warpseal
