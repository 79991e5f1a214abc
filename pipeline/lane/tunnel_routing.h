// How routes choose among route-based tunnels.
#pragma once

#include "pipeline/ipsec/tunnel_table.h"
#include "pipeline/stack/route_table.h"

namespace warpseal {

// Null if a reload has removed the path's tunnel, or has moved it to another VRF.
inline const Tunnel* tunnel_on(const Path& path, VrfId vrf, const TunnelTable& tunnels) {
  const Tunnel* tunnel = path.tunnel ? tunnels.with_identity(*path.tunnel) : nullptr;
  return tunnel != nullptr && tunnel->spec.interface && tunnel->spec.vrf == vrf ? tunnel : nullptr;
}

struct TunnelChoice {
  const Tunnel* tunnel = nullptr;
  OutboundSa* sa = nullptr;
};

// The SA for a flow, from the best of the routes to one prefix that has a tunnel for which
// sa_in(tunnel) gives one. A shorter prefix is no backup. It adds to `mask` if it has a choice.
template <class SaIn>
TunnelChoice select_sa(const RouteTable::Entry& best, const Flow& flow, const TunnelTable& tunnels,
                       FlowMask& mask, const SaIn& sa_in) {
  TunnelChoice chosen;
  for (const auto* route = &best; route != nullptr && chosen.sa == nullptr;
       route = route->backup()) {
    const Paths& paths = route->paths->get();
    if (paths.type != RouteType::kUnicast) break;
    const bool is_multipath = paths.list.size() > 1;
    if (is_multipath) mask.add({.local_bits = FlowMask::kAllBits, .has_transport = true});
    double highest = 0;
    for (const Path& path : paths.list) {
      const Tunnel* tunnel = tunnel_on(path, flow.vrf, tunnels);
      OutboundSa* sa = tunnel != nullptr ? sa_in(*tunnel) : nullptr;
      const double score = sa == nullptr ? 0 : is_multipath ? score_of(path, hash_of(flow)) : 1;
      if (score > highest) chosen = {tunnel, sa};
      highest = std::max(highest, score);
    }
  }
  return chosen;
}

// Whether select_sa() could choose that tunnel now, for some flow.
inline bool may_lead_into(const Tunnel& tunnel, const RouteTable::Entry& best,
                          const TunnelTable& tunnels) {
  const auto is_up = [&](const Path& path) {
    const Tunnel* its = tunnel_on(path, tunnel.spec.vrf, tunnels);
    return its != nullptr && !its->child_sas().senders().empty();
  };
  for (const auto* route = &best; route != nullptr; route = route->backup()) {
    const Paths& paths = route->paths->get();
    if (paths.has_tunnel(tunnel.identity)) return true;
    if (std::ranges::any_of(paths.list, is_up)) break;
  }
  return false;
}

// Whether any route to that prefix leads into the tunnel (RFC 3704 section 2.3).
inline bool is_feasible_path(const RouteTable::Entry& best, const Tunnel& tunnel) {
  for (const auto* route = &best; route != nullptr; route = route->backup()) {
    if (route->paths->get().has_tunnel(tunnel.identity)) return true;
  }
  return false;
}

}  // namespace warpseal
