#pragma once

#include <rte_ethdev.h>

#include <map>
#include <vector>

namespace warpseal::test {

// Makes every ring port look like a NIC while it lives. The program's own definitions of DPDK's
// functions answer for it, so the gateway's code is the one that runs on a real NIC.
struct NicStandIn {
  NicStandIn();
  ~NicStandIn();
  NicStandIn(const NicStandIn&) = delete;
  NicStandIn& operator=(const NicStandIn&) = delete;

  uint32_t speeds = RTE_ETH_LINK_SPEED_1G;
  uint32_t link_mbps = 0;  // 0: down
  uint16_t min_descriptors = 64;
  uint16_t max_descriptors = 32768;
  std::map<uint16_t, std::vector<uint16_t>> receive_rings;  // their sizes, by DPDK's port number
};

}  // namespace warpseal::test
