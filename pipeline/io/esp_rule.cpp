#include "pipeline/io/esp_rule.h"

#include <rte_errno.h>

#include <stdexcept>
#include <vector>

namespace warpseal {

// The narrowest form, which mlx5, ice and i40e all accept: only the SPI has a value, since ice
// refuses a UDP port here; its mask is explicit, which ice and i40e require; and the group and
// priority are 0.
rte_flow* create_esp_rule(uint16_t port_id, const EspRule& rule) {
  rte_flow_attr attributes{};
  attributes.ingress = 1;
  rte_flow_item_esp value{};
  rte_flow_item_esp mask{};
  value.hdr.spi = rte_cpu_to_be_32(rule.spi);
  mask.hdr.spi = UINT32_MAX;

  const auto any = [](rte_flow_item_type type) { return rte_flow_item{type, {}, {}, {}}; };
  std::vector pattern{any(RTE_FLOW_ITEM_TYPE_ETH),
                      any(rule.is_ipv6 ? RTE_FLOW_ITEM_TYPE_IPV6 : RTE_FLOW_ITEM_TYPE_IPV4)};
  if (rule.in_udp) pattern.push_back(any(RTE_FLOW_ITEM_TYPE_UDP));
  pattern.push_back({RTE_FLOW_ITEM_TYPE_ESP, &value, nullptr, &mask});
  pattern.push_back(any(RTE_FLOW_ITEM_TYPE_END));
  const rte_flow_action_queue queue{rule.queue};
  const std::vector<rte_flow_action> actions{{RTE_FLOW_ACTION_TYPE_QUEUE, &queue},
                                             {RTE_FLOW_ACTION_TYPE_END, nullptr}};

  rte_flow_error error{};
  if (rte_flow_validate(port_id, &attributes, pattern.data(), actions.data(), &error) == 0) {
    rte_flow* flow = rte_flow_create(port_id, &attributes, pattern.data(), actions.data(), &error);
    if (flow != nullptr) return flow;
  }
  throw std::runtime_error(error.message != nullptr ? error.message : rte_strerror(rte_errno));
}

}  // namespace warpseal
