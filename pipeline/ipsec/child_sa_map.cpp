#include "pipeline/ipsec/child_sa_map.h"

#include <set>

#include "common/hash.h"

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
      add_sender(*(for_the_rest_ = sa), senders);
      break;
    }
    if (first != end) add_sender(*sa, senders);
    for (auto entry = first; entry != end; ++entry) choices_.push_back({*entry->second, sa});
    unchosen.erase(first, end);
  }
  if (!senders_.empty() &&
      (senders_[0] == for_the_rest_ || covers_all(tunnel, senders_[0]->spec.group))) {
    whole_ = senders_[0];
  }
  for (const auto& [group, policy] : unchosen) choices_.push_back({*policy, nullptr});
}

void ChildSaMap::add_sender(OutboundSa& newest, std::span<OutboundSa* const> all) {
  const size_t first = senders_.size();
  senders_.push_back(&newest);
  if (!newest.spec.resource) return;
  std::set<uint16_t> seen{*newest.spec.resource};
  for (auto sa = all.rbegin(); sa != all.rend(); ++sa) {
    const SaSpec& spec = (*sa)->spec;
    if (spec.group == newest.spec.group && spec.resource && seen.insert(*spec.resource).second) {
      senders_.push_back(*sa);
    }
  }
  if (seen.size() == 1) return;
  by_resource_[&newest].assign(senders_.begin() + static_cast<ptrdiff_t>(first), senders_.end());
  mask_.add({.local_bits = FlowMask::kAllBits, .has_transport = true});
}

// By rendezvous hashing, so a flow stays with its resource through rekeys, and a resource that
// comes or goes moves only its own flows.
OutboundSa* ChildSaMap::spread(OutboundSa* newest, const Flow& flow) const {
  const auto found = by_resource_.find(newest);
  if (found == by_resource_.end()) return newest;
  return *std::ranges::max_element(found->second, {}, [hash = hash_of(flow)](const OutboundSa* sa) {
    return mix_bits(mix_bits(hash) + sa->spec.resource.value_or(0));
  });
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
  if (whole_ != nullptr) return spread(whole_, flow);
  for (const auto& [policy, sender] : choices_) {
    if (sender != nullptr && policy.covers(flow)) return spread(sender, flow);
  }
  return spread(for_the_rest_, flow);
}

bool ChildSaMap::admits(uint32_t group, const Flow& flow) const {
  return group == SaSpec::kWholeTunnel || std::ranges::any_of(choices_, [&](const Choice& choice) {
           return choice.policy.group == group && choice.policy.covers(flow);
         });
}

}  // namespace warpseal
