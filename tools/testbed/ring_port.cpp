#include "tools/testbed/ring_port.h"

#include <rte_eth_ring.h>

namespace warpseal {

RingPort::RingPort(size_t queues, size_t ring_packets) {
  const auto make_rings = [&](std::vector<Ring>& rings, unsigned flags) {
    std::vector<rte_ring*> made;
    for (size_t i = 0; i < queues; ++i) {
      made.push_back(created_by_dpdk(
          rte_ring_create(unique_dpdk_name("wire").c_str(), ring_packets, SOCKET_ID_ANY, flags),
          "a port's ring"));
      rings.emplace_back(made.back());
    }
    return made;
  };
  const auto receive = make_rings(towards_gateway_, RING_F_SC_DEQ);
  const auto transmit = make_rings(from_gateway_, RING_F_SP_ENQ | RING_F_SC_DEQ);
  const std::string name = unique_dpdk_name("port");
  if (rte_eth_from_rings(name.c_str(), receive.data(), queues, transmit.data(), queues, 0) < 0) {
    check_dpdk(-rte_errno, "cannot create a ring port");
  }
  device_ = "net_ring_" + name;
}

}  // namespace warpseal
