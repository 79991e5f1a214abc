#include "pipeline/port/route_table.h"

#include <rte_memory.h>

#include <algorithm>

#include "common/bytes.h"

namespace warpseal {

RouteTable::RouteTable(std::span<const Route> routes) : routes_(routes.begin(), routes.end()) {
  const auto is_default = [](const Route& route) { return route.to.length == 0; };
  rte_fib_conf conf{};
  conf.type = RTE_FIB_DIR24_8;
  conf.default_nh = std::find_if(routes.begin(), routes.end(), is_default) - routes.begin();
  conf.max_routes = static_cast<int>(routes.size() + 1);
  conf.dir24_8.nh_sz = RTE_FIB_DIR24_8_2B;
  conf.dir24_8.num_tbl8 = round_up(routes.size() + 1, 64);
  fib_.reset(created_by_dpdk(rte_fib_create(unique_dpdk_name("fib").c_str(), SOCKET_ID_ANY, &conf),
                             "the route table"));
  for (size_t i = 0; i < routes.size(); ++i) {
    if (is_default(routes[i])) continue;
    const Prefix to = routes[i].to.network();
    check_dpdk(rte_fib_add(fib_.get(), to.address.bits, to.length, i),
               "cannot add the route to " + to_string(to));
  }
}

}  // namespace warpseal
