// The networks on a port, and the ways out through them.
#pragma once

#include <vector>

#include "common/vrf.h"
#include "pipeline/net/ethernet.h"

namespace warpseal {

// Whether an interface faces the protected network, or the one that is not trusted.
enum class Role : uint8_t { kPlain, kCipher };

// An index among the gateway's ports.
using PortId = uint16_t;

// One set of VLAN tags on a port, as the configuration gives it.
struct Link {
  Vlan vlan;
  std::vector<Prefix> addresses;  // the gateway's own
  uint16_t outer_tag_type = ethernet::kTypeQinq;
  std::optional<Role> role = {};  // none: its port's
  VrfId vrf = VrfId::kMain;       // if it is plain
  // Those of the addresses that were added at run time. Another gateway may take them over.
  std::vector<Address> added = {};
  // Routers on the link that are in none of its subnets, sorted. A Topology finds them.
  std::vector<Address> routers = {};

  bool operator==(const Link&) const = default;
  bool has_ipv6() const {
    return std::ranges::any_of(addresses, [](const Prefix& own) { return own.address.is_ipv6; });
  }
  bool owns(const Address& address) const {
    return std::ranges::find(addresses, address, &Prefix::address) != addresses.end();
  }
  bool reaches(const Address& other) const {
    if (other.is_link_local()) return has_ipv6();
    return std::ranges::any_of(addresses, [&](const Prefix& own) { return own.contains(other); }) ||
           std::ranges::binary_search(routers, other);
  }
  // Whether it has an address from which to ask for that neighbour.
  bool has_version_of(const Address& other) const {
    return std::ranges::any_of(
        addresses, [&](const Prefix& own) { return own.address.is_ipv6 == other.is_ipv6; });
  }
};

// Among its port's links; in a Topology, among all interfaces.
using LinkIndex = uint16_t;

struct Neighbour {
  Address address;
  LinkIndex link = 0;

  auto operator<=>(const Neighbour&) const = default;
};

enum class RouteType : uint8_t { kUnicast, kBlackhole, kUnreachable };
inline constexpr std::array<std::string_view, 3> kRouteTypeNames{"unicast", "blackhole",
                                                                 "unreachable"};

// To one of a port's links.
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
