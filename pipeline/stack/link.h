// The networks on a port, and the ways out through them.
#pragma once

#include <vector>

#include "common/address.h"

namespace warpseal {

// A frame's VLAN IDs, with 0 for a tag that it lacks. A lone tag is the inner one.
struct Vlan {
  uint16_t outer = 0;
  uint16_t inner = 0;

  bool is_tagged() const { return inner != 0; }
  auto operator<=>(const Vlan&) const = default;
};

struct Link {
  Vlan vlan;
  std::vector<Prefix> addresses;     // the gateway's own
  uint16_t outer_tag_type = 0x88a8;  // IEEE 802.1ad

  bool operator==(const Link&) const = default;
  bool has_ipv6() const {
    return std::ranges::any_of(addresses, [](const Prefix& own) { return own.address.is_ipv6; });
  }
  bool owns(const Address& address) const {
    return std::ranges::find(addresses, address, &Prefix::address) != addresses.end();
  }
  bool reaches(const Address& other) const {
    if (other.is_link_local()) return has_ipv6();
    return std::ranges::any_of(addresses, [&](const Prefix& own) { return own.contains(other); });
  }
};

// Among its port's links.
using LinkIndex = uint16_t;

struct Neighbour {
  Address address;
  LinkIndex link = 0;

  auto operator<=>(const Neighbour&) const = default;
};

struct Route {
  Prefix to;
  std::optional<Address> via;  // none: the destination is on the link
  LinkIndex link = 0;

  bool operator==(const Route&) const = default;
};

struct StaticNeighbour {
  Address address;
  Mac mac{};
  LinkIndex link = 0;

  bool operator==(const StaticNeighbour&) const = default;
};

}  // namespace warpseal
