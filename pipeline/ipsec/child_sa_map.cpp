#include "pipeline/ipsec/child_sa_map.h"

#include <map>
#include <ranges>

namespace warpseal {
namespace {

std::optional<TunnelSpec::SubnetPair> part_within(const GroupPolicy& policy,
                                                  const TunnelSpec::SubnetPair& subnets,
                                                  const Flow& flow) {
  const auto local = policy.local.part_of(subnets.local, flow.local);
  const auto remote = policy.remote.part_of(subnets.remote, flow.remote);
  if (!local || !remote) return std::nullopt;
  return TunnelSpec::SubnetPair{*local, *remote};
}

}  // namespace

ChildSaMap::ChildSaMap(const TunnelSpec& tunnel, std::span<OutboundSa* const> senders,
                       std::span<const GroupPolicy> policies) {
  std::multimap<uint32_t, const GroupPolicy*> unchosen;
  for (const GroupPolicy& policy : policies) unchosen.emplace(policy.group, &policy);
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

const GroupPolicy* ChildSaMap::policy_for(uint32_t group, const Flow& flow) const {
  for (const Choice& choice : choices_) {
    if (choice.policy.group == group && choice.policy.covers(flow)) return &choice.policy;
  }
  return nullptr;
}

std::optional<ChildSaMap::Run> ChildSaMap::sent_alike(const TunnelSpec::SubnetPair& subnets,
                                                      const Flow& flow) const {
  if (whole_ != nullptr) return Run{subnets, whole_};
  const auto chosen = std::ranges::find_if(
      choices_, [&](const Choice& choice) { return choice.policy.covers(flow); });
  if (chosen == choices_.end() || chosen->sender == nullptr) return std::nullopt;
  const auto part = part_within(chosen->policy, subnets, flow);
  const auto comes_between = [&](const Choice& newer) {
    return newer.policy.local.overlaps(Selector::of(part->local)) &&
           newer.policy.remote.overlaps(Selector::of(part->remote));
  };
  if (!part || std::any_of(choices_.begin(), chosen, comes_between)) return std::nullopt;
  return Run{*part, chosen->sender};
}

std::optional<TunnelSpec::SubnetPair> ChildSaMap::admitted_alike(
    const TunnelSpec::SubnetPair& subnets, uint32_t group, const Flow& flow) const {
  if (group == SaSpec::kWholeTunnel) return subnets;
  const GroupPolicy* policy = policy_for(group, flow);
  return policy == nullptr ? std::nullopt : part_within(*policy, subnets, flow);
}

}  // namespace warpseal
