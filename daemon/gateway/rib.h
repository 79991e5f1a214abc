#pragma once

#include <deque>
#include <map>

#include "common/rcu.h"
#include "config/config.h"
#include "pipeline/ipsec/tunnel_table.h"
#include "pipeline/stack/route_table.h"

namespace warpseal {

// The VRFs' route tables, and the static routes in them: those of the tunnels' interfaces and of
// the file, and those added since, which outlast a reload. One thread makes the changes, and lanes
// see each at once. What throws Refusal has changed nothing.
class Rib {
 public:
  explicit Rib(std::vector<VrfConfig> vrfs);

  // The tunnels have their identities. The old routes stay until publish() finds that the lanes
  // have the next revision: without them, an old bypass policy could send their traffic in the
  // clear.
  void configure(std::span<const StaticRoute> routes, std::shared_ptr<const TunnelTable> tunnels);
  // A route into a tunnel is in that tunnel's VRF.
  void add(StaticRoute route);
  // It is known by its prefix, and its tunnel or else its VRF.
  void remove(const StaticRoute& route);

  // These two do not change, so any thread may ask.
  const std::vector<VrfConfig>& vrfs() const { return vrfs_; }
  const std::deque<RouteTable>& tables() const { return tables_; }
  RouteTable& table(VrfId vrf) { return tables_[index_of(vrf)]; }
  void replace(PathList& list, Paths paths);
  // Has the lanes forget what they have cached, if anything has changed.
  void publish(Rcu& rcu);

 private:
  using Key = std::tuple<VrfId, Prefix, RouteTable::Rank>;
  using AddedKey = std::tuple<Prefix, std::string, VrfId>;

  static AddedKey added_key_of(const StaticRoute& route);
  const Tunnel* tunnel_of(const StaticRoute& route) const;
  Key key_of(const StaticRoute& route, RouteSource source) const;
  void include(const StaticRoute& route, RouteSource source);
  void install(const Key& key);

  const std::vector<VrfConfig> vrfs_;
  std::deque<RouteTable> tables_;
  std::shared_ptr<const TunnelTable> tunnels_;
  std::map<std::string_view, const Tunnel*> route_based_;
  std::map<AddedKey, StaticRoute> added_;  // one rests while its tunnel is gone
  std::map<Key, Paths> wanted_;
  std::vector<Key> old_;
  std::optional<uint64_t> old_until_;  // a revision
  std::vector<std::shared_ptr<const void>> replaced_;
};

}  // namespace warpseal
