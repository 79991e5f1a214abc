#pragma once

#include <rte_ethdev.h>

#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "common/time.h"
#include "pipeline/io/esp_rule.h"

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

  uint16_t counted_tags = 0;  // for which it has room beyond its MTU
  uint16_t max_mtu = 9000;
  std::map<uint16_t, uint16_t> mtus;  // these three by DPDK's port number
  std::map<uint16_t, std::vector<std::string>> multicast_groups;
  std::map<uint16_t, bool> drops_when_full;
  size_t max_groups = SIZE_MAX;
  std::vector<std::pair<rte_eth_event_type, std::function<void()>>> listeners;

  uint64_t transmit_offloads = 0;
  uint64_t configured_transmit_offloads = 0;

  // It takes only rules in a form that DPDK 22.11's mlx5, ice and i40e all take.
  std::function<bool(const EspRule&)> accepts = [](const EspRule&) { return true; };
  size_t capacity = SIZE_MAX;
  Duration time_per_rule{};
  size_t validations = 0;
  std::list<EspRule> rules;
};

}  // namespace warpseal::test
