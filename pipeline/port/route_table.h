#pragma once

#include <rte_fib.h>

#include <optional>
#include <span>
#include <vector>

#include "common/address.h"
#include "pipeline/port/dpdk.h"

namespace warpseal {

// Longest-prefix match. It never changes, so all lanes may read it at once.
class RouteTable {
 public:
  explicit RouteTable(std::span<const Route> routes);

  // The neighbour to send to: a router, or the destination itself.
  std::optional<Ipv4> next_hop(Ipv4 destination) const {
    uint64_t index = 0;
    rte_fib_lookup_bulk(fib_.get(), &destination.bits, &index, 1);
    if (index == routes_.size()) return std::nullopt;
    return routes_[index].via.value_or(destination);
  }

 private:
  std::vector<Route> routes_;
  DpdkPointer<rte_fib, rte_fib_free> fib_;
};

}  // namespace warpseal
