#include "pipeline/ipsec/rule_table.h"

namespace warpseal {
namespace {

// A key has the protocol, the addresses and then the ports.
constexpr size_t kProtocolAt = 0;
constexpr size_t kAddressesAt = 4;
using Key = std::array<uint8_t, kAddressesAt + 2 * 16 + 4>;

constexpr size_t kMaxFields = 1 + 2 * 4 + 2;
RTE_ACL_RULE_DEF(AclRule, kMaxFields);

// The library reads one byte and then groups of four. A direction is a category to it.
rte_acl_config layout_for(size_t address_bytes, bool looks_at_ports) {
  rte_acl_config layout{};
  layout.num_categories = kDirections.size();
  const auto add = [&](uint8_t type, uint8_t size, uint32_t offset) {
    const auto group = static_cast<uint8_t>(offset / 4);
    layout.defs[layout.num_fields] = {type, size, static_cast<uint8_t>(layout.num_fields), group,
                                      offset};
    ++layout.num_fields;
  };
  add(RTE_ACL_FIELD_TYPE_BITMASK, 1, kProtocolAt);
  const size_t ports_at = kAddressesAt + 2 * address_bytes;
  for (size_t at = kAddressesAt; at < ports_at; at += 4) add(RTE_ACL_FIELD_TYPE_MASK, 4, at);
  if (looks_at_ports) {
    add(RTE_ACL_FIELD_TYPE_RANGE, 2, ports_at);
    add(RTE_ACL_FIELD_TYPE_RANGE, 2, ports_at + 2);
  }
  return layout;
}

// Its value is its number plus one, since 0 stands for no match.
AclRule translated(const RuleTable::Rule& rule) {
  AclRule made{};
  made.data = {(rule.directions.outbound ? 1U : 0U) | (rule.directions.inbound ? 2U : 0U),
               static_cast<int32_t>(RTE_ACL_MAX_PRIORITY - rule.number), rule.number + 1};
  rte_acl_field* field = made.field;
  field->value.u8 = rule.protocol.value_or(0);
  field++->mask_range.u8 = rule.protocol ? 0xff : 0;
  for (const Prefix& subnet : {rule.local, rule.remote}) {
    std::array<uint8_t, 16> bytes{};
    subnet.network().address.write(bytes.data());
    for (size_t at = 0; at < subnet.address.size(); at += 4) {
      field->value.u32 = load_be32(&bytes[at]);
      field++->mask_range.u32 = std::clamp(subnet.length - 8 * static_cast<int>(at), 0, 32);
    }
  }
  for (const PortRange ports : {rule.local_ports, rule.remote_ports}) {
    field->value.u16 = ports.first;
    field++->mask_range.u16 = ports.last;
  }
  return made;
}

}  // namespace

RuleTable::RuleTable(std::span<const Rule> rules, bool looks_at_ports)
    : ipv4_(build(rules, false, looks_at_ports)), ipv6_(build(rules, true, looks_at_ports)) {}

RuleTable::Trie RuleTable::build(std::span<const Rule> rules, bool is_ipv6, bool looks_at_ports) {
  std::vector<AclRule> own;
  for (const Rule& rule : rules) {
    if (rule.local.address.is_ipv6 != is_ipv6 || rule.remote.address.is_ipv6 != is_ipv6) continue;
    own.push_back(translated(rule));
  }
  if (own.empty()) return nullptr;
  const std::string name = unique_dpdk_name("selectors");
  const rte_acl_param parameters{name.c_str(), SOCKET_ID_ANY, sizeof(AclRule),
                                 static_cast<uint32_t>(own.size())};
  Trie trie(created_by_dpdk(rte_acl_create(&parameters), "the selector table"));
  check_dpdk(rte_acl_add_rules(trie.get(), reinterpret_cast<rte_acl_rule*>(own.data()), own.size()),
             "cannot add the selectors");
  const rte_acl_config layout = layout_for(is_ipv6 ? 16 : 4, looks_at_ports);
  check_dpdk(rte_acl_build(trie.get(), &layout),
             "cannot index the selectors; merge subnets or port ranges that overlap");
  return trie;
}

uint32_t RuleTable::match(const Flow& flow) const {
  const rte_acl_ctx* trie = (flow.local.is_ipv6 ? ipv6_ : ipv4_).get();
  if (trie == nullptr) return kNoRule;
  Key key{};
  key[kProtocolAt] = flow.protocol;
  const size_t address_bytes = flow.local.size();
  flow.local.write(&key[kAddressesAt]);
  flow.remote.write(&key[kAddressesAt + address_bytes]);
  store_be32(&key[kAddressesAt + 2 * address_bytes],
             uint32_t{flow.local_port} << 16 | flow.remote_port);
  const uint8_t* keys = key.data();
  std::array<uint32_t, RTE_ACL_RESULTS_MULTIPLIER> values{};
  rte_acl_classify_alg(trie, &keys, values.data(), 1, values.size(), RTE_ACL_CLASSIFY_SCALAR);
  return values[static_cast<size_t>(flow.direction)] - 1;
}

}  // namespace warpseal
