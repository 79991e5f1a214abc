#include "tests/support/nic_stand_in.h"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <optional>
#include <span>
#include <thread>
#include <utility>

namespace {

warpseal::test::NicStandIn* present = nullptr;

template <class Function>
Function* in_dpdk(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

std::optional<warpseal::EspRule> read_rule(uint16_t port_id, const rte_flow_attr& attributes,
                                           const rte_flow_item* item,
                                           const rte_flow_action* actions) {
  if (attributes.ingress == 0 || attributes.egress != 0 || attributes.transfer != 0 ||
      attributes.group != 0 || attributes.priority != 0) {
    return std::nullopt;
  }
  const auto skip = [&](rte_flow_item_type type) {
    const bool is_there = item->type == type && item->spec == nullptr && item->mask == nullptr;
    if (is_there) ++item;
    return is_there;
  };
  if (!skip(RTE_FLOW_ITEM_TYPE_ETH)) return std::nullopt;
  const bool is_ipv6 = skip(RTE_FLOW_ITEM_TYPE_IPV6);
  if (!is_ipv6 && !skip(RTE_FLOW_ITEM_TYPE_IPV4)) return std::nullopt;
  const bool in_udp = skip(RTE_FLOW_ITEM_TYPE_UDP);
  const auto* value = static_cast<const rte_flow_item_esp*>(item->spec);
  const auto* mask = static_cast<const rte_flow_item_esp*>(item->mask);
  if (item->type != RTE_FLOW_ITEM_TYPE_ESP || value == nullptr || mask == nullptr ||
      mask->hdr.spi != UINT32_MAX || mask->hdr.seq != 0 || item->last != nullptr ||
      item[1].type != RTE_FLOW_ITEM_TYPE_END || actions[0].type != RTE_FLOW_ACTION_TYPE_QUEUE ||
      actions[1].type != RTE_FLOW_ACTION_TYPE_END) {
    return std::nullopt;
  }
  const uint16_t queue = static_cast<const rte_flow_action_queue*>(actions[0].conf)->index;
  EXPECT_LT(queue, present->receive_rings[port_id].size());
  return warpseal::EspRule{be32toh(value->hdr.spi), is_ipv6, in_udp, queue};
}

int refuse(rte_flow_error* error, int code, const char* message) {
  return rte_flow_error_set(error, code, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr, message);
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
  dev_info->max_mtu = present->max_mtu;
  dev_info->max_rx_pktlen = present->max_mtu + 18 + 4 * present->counted_tags;
  dev_info->tx_offload_capa = present->transmit_offloads;
  return 0;
}

int rte_eth_dev_configure(uint16_t port_id, uint16_t nb_rx_queue, uint16_t nb_tx_queue,
                          const rte_eth_conf* eth_conf) {
  rte_eth_conf for_ring = *eth_conf;
  if (present != nullptr) {
    if (eth_conf->rxmode.mtu > present->max_mtu) return -EINVAL;
    present->mtus[port_id] = eth_conf->rxmode.mtu;
    present->configured_transmit_offloads = std::exchange(for_ring.txmode.offloads, 0);
  }
  return in_dpdk(rte_eth_dev_configure, __func__)(port_id, nb_rx_queue, nb_tx_queue, &for_ring);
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
  if (present != nullptr) {
    present->receive_rings[port_id].push_back(nb_rx_desc);
    present->drops_when_full[port_id] = rx_conf != nullptr && rx_conf->rx_drop_en != 0;
  }
  return in_dpdk(rte_eth_rx_queue_setup, __func__)(port_id, rx_queue_id, nb_rx_desc, socket_id,
                                                   rx_conf, mb_pool);
}

int rte_eth_dev_set_mc_addr_list(uint16_t port_id, rte_ether_addr* mc_addr_set,
                                 uint32_t nb_mc_addr) {
  if (nb_mc_addr > present->max_groups) return -ENOSPC;
  std::vector<std::string>& groups = present->multicast_groups[port_id] = {};
  for (const rte_ether_addr& group : std::span(mc_addr_set, nb_mc_addr)) {
    groups.push_back(fmt::format("{:02x}", fmt::join(group.addr_bytes, ":")));
  }
  return 0;
}

int rte_eth_dev_callback_register(uint16_t port_id, rte_eth_event_type event,
                                  rte_eth_dev_cb_fn cb_fn, void* cb_arg) {
  if (present != nullptr) {
    present->listeners.emplace_back(event, [=] { cb_fn(port_id, event, cb_arg, nullptr); });
  }
  return in_dpdk(rte_eth_dev_callback_register, __func__)(port_id, event, cb_fn, cb_arg);
}

int rte_flow_validate(uint16_t port_id, const rte_flow_attr* attr, const rte_flow_item pattern[],
                      const rte_flow_action actions[], rte_flow_error* error) {
  ++present->validations;
  const auto rule = read_rule(port_id, *attr, pattern, actions);
  return rule && present->accepts(*rule) ? 0 : refuse(error, ENOTSUP, "unsupported item");
}

rte_flow* rte_flow_create(uint16_t port_id, const rte_flow_attr* attr,
                          const rte_flow_item pattern[], const rte_flow_action actions[],
                          rte_flow_error* error) {
  const warpseal::EspRule rule = read_rule(port_id, *attr, pattern, actions).value();
  EXPECT_TRUE(present->accepts(rule));
  for (const warpseal::EspRule& other : present->rules) EXPECT_NE(other.spi, rule.spi);
  std::this_thread::sleep_for(present->time_per_rule);
  if (present->rules.size() < present->capacity) {
    return reinterpret_cast<rte_flow*>(&present->rules.emplace_back(rule));
  }
  refuse(error, ENOSPC, "table is full");
  return nullptr;
}

int rte_flow_destroy(uint16_t port_id, rte_flow* flow, rte_flow_error* /*error*/) {
  EXPECT_TRUE(rte_eth_dev_is_valid_port(port_id)) << "the port was closed first";
  const auto* ended = reinterpret_cast<warpseal::EspRule*>(flow);
  EXPECT_EQ(present->rules.remove_if([&](const auto& rule) { return &rule == ended; }), 1U);
  return 0;
}
