#include "pipeline/ipsec/child_sa_map.h"

#include <map>

namespace warpseal {

ChildSaMap::ChildSaMap(const TunnelSpec& tunnel, std::span<OutboundSa* const> senders,
                       std::span<const GroupPolicy> policies) {
  std::multimap<uint32_t, const GroupPolicy*> unchosen;
  for (const GroupPolicy& policy : policies) {
    unchosen.emplace(policy.group, &policy);
    mask_.add({policy.local.first, policy.local.granularity()},
              {policy.remote.first, policy.remote.granularity()});
    mask_.has_transport |=
        !policy.local.looks_only_at_addresses() || !policy.remote.looks_only_at_addresses();
  }
  for (auto newest = senders.rbegin(); newest != senders.rend(); ++newest) {
    OutboundSa* sa = *newest;
    const auto [first, end] = unchosen.equal_range(sa->spec.group);
    if (sa->spec.group == SaSpec::kWholeTunnel || tunnel.encapsulation.is_layer2) {
      senders_.push_back(for_the_rest_ = sa);
      break;
    }
    if (first != end) senders_.push_back(sa);
    for (auto entry = first; entry != end; ++entry) choices_.push_back({*entry->second, sa});
    unchosen.erase(first, end);
  }
  if (!senders_.empty() &&
      (senders_[0] == for_the_rest_ || covers_all(tunnel, senders_[0]->spec.group))) {
    whole_ = senders_[0];
  }
  for (const auto& [group, policy] : unchosen) choices_.push_back({*policy, nullptr});
}

bool ChildSaMap::covers_all(const TunnelSpec& tunnel, uint32_t group) const {
  for (const Prefix& local : tunnel.local_subnets) {
    for (const Prefix& remote : tunnel.remote_subnets) {
      const auto covers = [&](const Choice& choice) {
        return choice.policy.group == group && choice.policy.local.contains(local) &&
               choice.policy.remote.contains(remote);
      };
      if (local.address.is_ipv6 != remote.address.is_ipv6) continue;
      if (std::ranges::none_of(choices_, covers)) return false;
    }
  }
  return true;
}

OutboundSa* ChildSaMap::sender_for(const Flow& flow) const {
  if (whole_ != nullptr) return whole_;
  for (const auto& [policy, sender] : choices_) {
    if (sender != nullptr && policy.covers(flow)) return sender;
  }
  return for_the_rest_;
}

bool ChildSaMap::admits(uint32_t group, const Flow& flow) const {
  return group == SaSpec::kWholeTunnel || std::ranges::any_of(choices_, [&](const Choice& choice) {
           return choice.policy.group == group && choice.policy.covers(flow);
         });
}

}  // namespace warpseal
