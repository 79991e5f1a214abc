#pragma once

#include <rte_acl.h>

#include <span>
#include <vector>

#include "common/dpdk.h"
#include "pipeline/ipsec/flow.h"
#include "pipeline/ipsec/policy.h"

namespace warpseal {

// Finds the lowest-numbered rule that matches a flow. It never changes, so all lanes may search at
// once.
class RuleTable {
 public:
  static constexpr uint32_t kNoRule = UINT32_MAX;

  // Several may share a number. One whose subnets differ in their version matches nothing.
  struct Rule {
    uint32_t number;
    Prefix local;
    Prefix remote;
    ByDirection<bool> directions{true, true};
    std::optional<uint8_t> protocol = {};
    PortRange local_ports = {};
    PortRange remote_ports = {};
  };

  RuleTable() = default;
  RuleTable(std::span<const Rule> rules, bool looks_at_ports);

  uint32_t match(const Flow& flow) const;

 private:
  using Trie = DpdkPointer<rte_acl_ctx, rte_acl_free>;

  static Trie build(std::span<const Rule> rules, bool is_ipv6, bool looks_at_ports);

  Trie ipv4_;  // null without rules
  Trie ipv6_;
};

}  // namespace warpseal
