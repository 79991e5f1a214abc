#pragma once

#include <algorithm>
#include <vector>

#include "pipeline/port/port.h"
#include "pipeline/port/route_table.h"

namespace warpseal {

// A port with its addresses and routes. Each side has its own routes, so that no route can lead
// plaintext to the cipher port.
struct Interface {
  Port& port;
  std::vector<Prefix> addresses;  // at least one
  std::vector<StaticNeighbour> neighbours;
  RouteTable routes;

  bool owns(Ipv4 address) const {
    for (const Prefix own : addresses) {
      if (own.address == address) return true;
    }
    return false;
  }

  // Our address in the subnet of `peer`, if it is on the link.
  std::optional<Ipv4> address_facing(Ipv4 peer) const {
    for (const Prefix own : addresses) {
      if (own.contains(peer)) return own.address;
    }
    return std::nullopt;
  }

  Ipv4 source_towards(Ipv4 destination) const {
    const Ipv4 neighbour = routes.next_hop(destination).value_or(destination);
    return address_facing(neighbour).value_or(addresses.front().address);
  }
};

}  // namespace warpseal
