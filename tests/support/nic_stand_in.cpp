#include "tests/support/nic_stand_in.h"

#include <dlfcn.h>

namespace {

warpseal::test::NicStandIn* present = nullptr;

template <class Function>
Function* in_dpdk(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

warpseal::test::NicStandIn::NicStandIn() {
  present = this;
}

warpseal::test::NicStandIn::~NicStandIn() {
  present = nullptr;
}

int rte_eth_dev_info_get(uint16_t port_id, rte_eth_dev_info* dev_info) {
  const int status = in_dpdk(rte_eth_dev_info_get, __func__)(port_id, dev_info);
  if (status != 0 || present == nullptr) return status;
  dev_info->driver_name = "net_stand_in";
  dev_info->speed_capa = present->speeds;
  dev_info->rx_desc_lim.nb_min = present->min_descriptors;
  dev_info->rx_desc_lim.nb_max = present->max_descriptors;
  return 0;
}

int rte_eth_link_get_nowait(uint16_t port_id, rte_eth_link* link) {
  if (present == nullptr) return in_dpdk(rte_eth_link_get_nowait, __func__)(port_id, link);
  *link = {};
  link->link_status = present->link_mbps != 0 ? RTE_ETH_LINK_UP : RTE_ETH_LINK_DOWN;
  // As some drivers do, it reports a speed for a link that is down.
  link->link_speed = present->link_mbps != 0 ? present->link_mbps : RTE_ETH_SPEED_NUM_100M;
  return 0;
}

int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
                           unsigned socket_id, const rte_eth_rxconf* rx_conf,
                           rte_mempool* mb_pool) {
  if (present != nullptr) present->receive_rings[port_id].push_back(nb_rx_desc);
  return in_dpdk(rte_eth_rx_queue_setup, __func__)(port_id, rx_queue_id, nb_rx_desc, socket_id,
                                                   rx_conf, mb_pool);
}
