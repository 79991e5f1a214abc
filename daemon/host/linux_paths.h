#pragma once

#include <set>
#include <unordered_map>

#include "daemon/gateway/gateway.h"
#include "daemon/host/linux_routes.h"

namespace warpseal::host {

// The gateway's interfaces in Linux, by their index there.
struct LinuxInterfaces {
  struct Tunnel {
    uint64_t identity;
    VrfId vrf;

    bool operator==(const Tunnel&) const = default;
  };

  bool contains(unsigned index) const { return tunnels.contains(index) || ports.contains(index); }
  bool operator==(const LinuxInterfaces&) const = default;

  std::unordered_map<unsigned, Tunnel> tunnels;
  std::unordered_map<unsigned, PortId> ports;
};

// Turns Linux's next hops into paths. A VRF's routes with the same target share one list, which
// follows the next-hop objects.
class LinuxPaths {
 public:
  struct List : PathList {
    List(Paths paths, LinuxTarget its_target)
        : PathList(std::move(paths)), target(std::move(its_target)) {}

    const LinuxTarget target;
  };

  explicit LinuxPaths(Gateway& gateway) : gateway_(gateway) {}

  const LinuxInterfaces& interfaces() const { return interfaces_; }
  // Says whether they, or the ports' addresses, have changed.
  bool use(const LinuxInterfaces& interfaces);
  // Hops by other interfaces, or in other VRFs, are left out. So it may be void.
  std::shared_ptr<const List> list_for(const LinuxTarget& target, VrfId vrf);

  // Says whether there was room.
  bool put(LinuxNextHop object);
  // Says whether routes still had it. Linux deletes those without a message.
  bool erase(uint32_t id);
  void begin_dump() { dumped_.clear(); }
  void end_dump();
  bool has_object_on(unsigned interface) const;
  // After a run of changes. Says whether a void list has got paths: no route has that list yet.
  bool refresh();

 private:
  Paths paths_for(const LinuxTarget& target, VrfId vrf) const;
  LinuxTarget expand(uint32_t id) const;
  std::optional<Neighbour> router_for(const LinuxHop& hop, VrfId vrf) const;

  Gateway& gateway_;
  LinuxInterfaces interfaces_;
  std::shared_ptr<const Topology> topology_;
  std::unordered_map<uint32_t, LinuxNextHop> objects_;
  std::set<uint32_t> dumped_;
  std::map<std::pair<LinuxTarget, VrfId>, std::shared_ptr<List>> lists_;
  size_t next_purge_ = 0;  // when there are that many lists
  bool is_stale_ = false;
  bool has_revived_ = false;
};

}  // namespace warpseal::host
