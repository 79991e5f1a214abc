#pragma once

#include <map>

#include "config/config.h"
#include "pipeline/stack/topology.h"

namespace warpseal {

// One port's addresses, routes and neighbours: those of the configuration, and those added since,
// which outlast a reload and are never on a tenant's link. What throws Refusal has changed nothing.
class Network {
 public:
  explicit Network(const PortConfig& config) { configure(config); }

  void configure(const PortConfig& config);

  // Without a VLAN: on the link that has its subnet, or else the first.
  void add_address(const Prefix& address, std::optional<Vlan> vlan);
  void remove_address(const Address& address);
  void add_route(const Prefix& to, const Address& via, std::optional<Vlan> vlan);
  void remove_route(const Prefix& to);

  PortSpec make_spec(Port& port, const HostQueues* host) const;

  bool operator==(const Network&) const = default;

 private:
  struct AddedRoute {
    Address via;
    std::optional<Vlan> vlan;

    bool operator==(const AddedRoute&) const = default;
  };

  std::vector<Link> links() const;
  std::vector<Route> routes() const;

  Role role_{};
  uint16_t mtu_ = 0;
  bool announces_ = true;
  bool carries_ospf_ = false;
  std::vector<Link> links_;
  std::vector<Route> routes_;
  std::vector<StaticNeighbour> neighbours_;
  std::vector<std::pair<Prefix, LinkIndex>> added_addresses_;
  std::map<Prefix, AddedRoute> added_routes_;
};

}  // namespace warpseal
