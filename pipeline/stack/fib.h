#pragma once

#include <rte_fib.h>
#include <rte_fib6.h>

#include <optional>
#include <span>
#include <vector>

#include "common/dpdk.h"
#include "pipeline/stack/link.h"

namespace warpseal {

// The routes to the ports' links: a longest-prefix match. It never changes, so all lanes may read
// it at once.
class Fib {
 public:
  // Where the lanes cache all its answers, it stays small.
  enum class Use : uint8_t { kAny, kCached };

  explicit Fib(std::span<const Route> routes, Use use = Use::kAny);

  // Null if there is none.
  const Route* find(const Address& destination) const;
  std::span<const Route> routes() const { return routes_; }

 private:
  size_t default_route(const Prefix& everything) const;

  std::vector<Route> routes_;
  DpdkPointer<rte_fib, rte_fib_free> ipv4_;
  DpdkPointer<rte_fib6, rte_fib6_free> ipv6_;
};

}  // namespace warpseal
