#include "pipeline/ipsec/policy_table.h"

#include <map>

namespace warpseal {

PolicyTable::PolicyTable(std::vector<Policy> policies, size_t lanes)
    : policies_(std::move(policies)),
      looks_at_protocols_(std::ranges::any_of(
          policies_, [](const Policy& policy) { return policy.protocol.has_value(); })),
      looks_at_ports_(std::ranges::any_of(policies_, &Policy::looks_at_ports)),
      without_ports_(rules(false), false),
      with_ports_(looks_at_ports_ ? RuleTable(rules(true), true) : RuleTable()) {
  for (size_t i = 0; i <= size(); ++i) {
    counts_.push_back(std::make_shared<std::vector<LaneCounts>>(lanes));
  }
}

void PolicyTable::continue_counts_of(const PolicyTable& earlier) {
  std::map<std::pair<std::string_view, Action>, size_t> places;
  for (size_t i = 0; i < earlier.size(); ++i) places[{earlier[i].name, earlier[i].action}] = i;
  for (size_t i = 0; i < size(); ++i) {
    const auto place = places.find({policies_[i].name, policies_[i].action});
    if (place != places.end()) counts_[i] = earlier.counts_[place->second];
  }
  counts_.back() = earlier.counts_.back();
}

std::vector<RuleTable::Rule> PolicyTable::rules(bool with_ports) const {
  const std::vector<PortRange> any{PortRange{}};
  std::vector<RuleTable::Rule> all;
  for (uint32_t i = 0; i < size(); ++i) {
    const Policy& policy = policies_[i];
    const auto add = [&](const Prefix& local, const Prefix& remote) {
      for (const PortRange here : with_ports ? policy.local_ports : any) {
        for (const PortRange there : with_ports ? policy.remote_ports : any) {
          all.push_back(
              {i, local, remote, {policy.outbound, policy.inbound}, policy.protocol, here, there});
        }
      }
    };
    for (const Prefix& local : policy.local_subnets) {
      for (const Prefix& remote : policy.remote_subnets) add(local, remote);
    }
  }
  return all;
}

uint32_t PolicyTable::match(const Flow& flow) const {
  if (flow.shown == Flow::Shown::kPorts && looks_at_ports_) return with_ports_.match(flow);
  if (flow.shown == Flow::Shown::kAddresses && looks_at_protocols_) return kUndecided;
  const uint32_t first = without_ports_.match(flow);
  return first != kNoPolicy && policies_[first].looks_at_ports() ? kUndecided : first;
}

}  // namespace warpseal
