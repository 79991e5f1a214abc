#pragma once

#include <rte_fib.h>
#include <rte_fib6.h>

#include <optional>
#include <span>
#include <vector>

#include "common/dpdk.h"
#include "pipeline/stack/link.h"

namespace warpseal {

// The forwarding table: a longest-prefix match. It never changes, so all lanes may read it at once.
class Fib {
 public:
  explicit Fib(std::span<const Route> routes);

  // Null if there is none.
  const Route* find(const Address& destination) const;

 private:
  size_t default_route(const Prefix& everything) const;

  std::vector<Route> routes_;
  DpdkPointer<rte_fib, rte_fib_free> ipv4_;
  DpdkPointer<rte_fib6, rte_fib6_free> ipv6_;
};

}  // namespace warpseal
