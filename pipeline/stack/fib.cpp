#include "pipeline/stack/fib.h"

#include <rte_memory.h>

#include <algorithm>

namespace warpseal {
namespace {

// A tree of so few is walked sooner than the fast table's 32 MB are reached, or built.
constexpr size_t kFewRoutes = 16;

// DPDK's releases differ in the type that they give these 16 bytes.
struct DpdkIpv6 {
  explicit DpdkIpv6(const Address& address) { address.write(bytes.data()); }

  template <class T>
  operator T*() {
    return reinterpret_cast<T*>(bytes.data());
  }

  std::array<uint8_t, 16> bytes{};
};

}  // namespace

Fib::Fib(std::span<const Route> routes, Use use) : routes_(routes.begin(), routes.end()) {
  rte_fib_conf ipv4{};
  ipv4.type = routes.size() <= kFewRoutes || use == Use::kCached ? RTE_FIB_DUMMY : RTE_FIB_DIR24_8;
  ipv4.default_nh = default_route(kAllIpv4);
  ipv4.max_routes = static_cast<int>(routes.size() + 1);
  ipv4.dir24_8.nh_sz = RTE_FIB_DIR24_8_2B;
  ipv4.dir24_8.num_tbl8 = round_up(routes.size() + 1, 64);
  ipv4_.reset(created_by_dpdk(rte_fib_create(unique_dpdk_name("fib").c_str(), SOCKET_ID_ANY, &ipv4),
                              "the route table"));
  // A plain tree: the lanes remember its answers, and the faster trie is far larger.
  rte_fib6_conf ipv6{};
  ipv6.type = RTE_FIB6_DUMMY;
  ipv6.default_nh = default_route(kAllIpv6);
  ipv6.max_routes = ipv4.max_routes;
  ipv6_.reset(created_by_dpdk(
      rte_fib6_create(unique_dpdk_name("fib").c_str(), SOCKET_ID_ANY, &ipv6), "the route table"));

  for (size_t i = 0; i < routes.size(); ++i) {
    const Prefix to = routes[i].to.network();
    if (to.length == 0) continue;
    check_dpdk(to.address.is_ipv6 ? rte_fib6_add(ipv6_.get(), DpdkIpv6(to.address), to.length, i)
                                  : rte_fib_add(ipv4_.get(), to.address.ipv4().bits, to.length, i),
               "cannot add the route to " + to_string(to));
  }
}

size_t Fib::default_route(const Prefix& everything) const {
  return std::ranges::find(routes_, everything, &Route::to) - routes_.begin();
}

const Route* Fib::find(const Address& destination) const {
  uint64_t index = 0;
  if (destination.is_ipv6) {
    rte_fib6_lookup_bulk(ipv6_.get(), DpdkIpv6(destination), &index, 1);
  } else {
    uint32_t bits = destination.ipv4().bits;
    rte_fib_lookup_bulk(ipv4_.get(), &bits, &index, 1);
  }
  return index == routes_.size() ? nullptr : &routes_[index];
}

}  // namespace warpseal
