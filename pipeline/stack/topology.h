// Ports, interfaces and routes. A packet arrives on an interface, whose role says whether it is
// trusted; where it leaves is the answer of the SPD and a FIB.
#pragma once

#include <deque>
#include <map>

#include "common/direction.h"
#include "pipeline/io/host_queues.h"
#include "pipeline/io/port.h"
#include "pipeline/stack/fib.h"
#include "pipeline/stack/route_table.h"

namespace warpseal {

using InterfaceId = LinkIndex;

constexpr Direction direction_from(Role role) {
  return role == Role::kPlain ? Direction::kOutbound : Direction::kInbound;
}
constexpr Direction direction_towards(Role role) {
  return reverse(direction_from(role));
}

constexpr Role role_of(VrfId vrf) {
  return vrf == VrfId::kCipher ? Role::kCipher : Role::kPlain;
}

enum class Origin : uint8_t {
  kLink,     // it came as it is on its interface
  kTunnel,   // it has been decrypted
  kTransit,  // it has been decrypted and accepted, and may only enter another tunnel
  kLocal,    // it is the gateway's own, and may only enter a tunnel
  kHost,     // Linux has sent it into a tunnel's interface
  kCopy,     // of an ARP or ND message that another lane has answered
};

// How a packet came, and so what it may do and how an answer goes back.
struct Arrival {
  InterfaceId interface;  // for a decrypted packet, that of its ESP
  Origin origin;
  Role role;  // that of its VRF
  VrfId vrf;  // a decrypted packet gets it from its flow entry, when an exception needs it

  Direction direction() const {
    return origin == Origin::kTunnel ? Direction::kInbound : direction_from(role);
  }
  bool is_decrypted() const { return origin == Origin::kTunnel || origin == Origin::kTransit; }
};

// A link on a port. One without addresses gives all its port's frames to a layer-2 tunnel.
struct Interface {
  bool is_layer2() const { return link.addresses.empty(); }

  InterfaceId id;
  PortId port;
  Role role;
  VrfId vrf;
  Mac mac;
  bool accepts_ipv6;
  uint16_t mtu;
  uint64_t mac_word = ethernet::word_of(mac);
  Link link;
};

// The interfaces and routes of one VRF.
class Vrf {
 public:
  Vrf(std::vector<const Interface*> members, std::span<const Route> routes,
      const RouteTable& its_table);

  // The interface that has the address, or null.
  const Interface* owner_of(const Address& address) const;
  bool owns(const Address& address) const { return owner_of(address) != nullptr; }
  // Our best address of the peer's version, if there is any.
  std::optional<Address> source_on(const Interface& interface, const Address& peer) const;

  const std::vector<const Interface*> interfaces;
  const Fib fib;
  const RouteTable& table;

 private:
  std::vector<std::pair<Address, const Interface*>> addresses_;  // sorted
};

struct PortSpec {
  Port* device;
  const HostQueues* host;  // null without a host port
  Role role;               // of its links that name none, and of frames that belong to no link
  std::vector<Link> links;
  std::vector<Route> routes;
  std::vector<StaticNeighbour> neighbours;
  bool announces = true;
  bool carries_ospf = false;
};

struct NextHop {
  const Interface* interface;
  Address address;  // a router, or the destination itself
};

// The longest prefix in a VRF, from its Fib or else from its RouteTable.
struct RouteMatch {
  bool leads_to_a_link() const { return on_link != nullptr || paths->leads_to_routers(); }

  Prefix to;
  const Route* on_link = nullptr;
  const RouteTable::Entry* best = nullptr;
  const Paths* paths = nullptr;  // of the best, at one moment
};

// Only its route tables change, so all lanes may read it at once. Its successors have the same
// ports and VLANs, and so the same IDs.
class Topology {
 public:
  struct PortInfo {
    const Interface* find(Vlan vlan) const;
    // A host port is one link to Linux, on which tenants, or the two sides, would meet.
    bool shares_with_host(const Interface& interface) const {
      return !is_tenant(interface.vrf) && interface.role == role;
    }

    Port& device;
    const HostQueues* host;
    Role role;
    bool announces;     // its addresses, when its link comes up
    bool carries_ospf;  // on its host port
    std::vector<StaticNeighbour> neighbours = {};
    std::span<const Interface> interfaces = {};
    std::vector<const Interface*> by_vlan = {};  // for one tag; the untagged interface is at 0
    bool has_both_roles = false;
  };

  // A link with IPv6 also gets the link-local address that the port's MAC address gives.
  // It has a VRF for each table.
  Topology(std::span<const PortSpec> specs, const std::deque<RouteTable>& tables,
           const HostQueues& tunnel_host);
  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;

  const std::vector<PortInfo>& ports() const { return ports_; }
  const std::vector<Interface>& interfaces() const { return interfaces_; }
  const Interface& interface(InterfaceId id) const { return interfaces_[id]; }
  const Vrf& vrf(VrfId id) const { return vrfs_[index_of(id)]; }
  // For the tunnels' interfaces.
  const HostQueues& tunnel_host() const { return tunnel_host_; }

  std::optional<RouteMatch> match(VrfId id, const Address& destination) const;
  // Nothing unless the longest prefix leads to a link.
  std::optional<NextHop> route(VrfId id, const Address& destination) const;
  // The same, but a packet from one of our cipher addresses leaves by the port that has it, if that
  // port has a route.
  std::optional<NextHop> route(VrfId id, const Address& source, const Address& destination) const;
  // Where a packet belongs that a policy lets cross in the clear: the longest prefix wins.
  VrfId vrf_for_bypass(VrfId from, const Address& destination) const;
  std::optional<Address> source_towards(VrfId id, const Address& destination) const;

 private:
  std::optional<NextHop> route_from(const Interface& owner, const Address& destination) const;
  NextHop next_hop_by(const Route& route, const Address& destination) const;
  std::optional<NextHop> next_hop_by(const Paths& paths, const Address& destination,
                                     const Interface* owner) const;

  std::vector<PortInfo> ports_;
  std::vector<Interface> interfaces_;
  std::deque<Vrf> vrfs_;
  // With several cipher links: each port's routes there, and each link's.
  std::map<PortId, Fib> uplinks_;
  std::map<std::pair<InterfaceId, Prefix>, Route> uplink_routes_;
  const HostQueues& tunnel_host_;
};

}  // namespace warpseal
