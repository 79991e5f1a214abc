#include "pipeline/ipsec/spd.h"

#include <map>

namespace warpseal {

Spd::Spd(std::vector<Policy> policies, const TunnelTable& tunnels, size_t lanes)
    : policies_(std::move(policies)),
      tunnels_(tunnels),
      looks_at_ports_(std::ranges::any_of(policies_, &Policy::looks_at_ports)) {
  without_ports_ = RuleTable(policy_rules(false), false);
  if (looks_at_ports_) with_ports_ = RuleTable(policy_rules(true), true);
  tunnel_subnets_ = RuleTable(tunnel_rules(), false);
  for (size_t i = 0; i <= policies_.size(); ++i) counts_.emplace_back(new LaneCounts[lanes]);
}

std::vector<RuleTable::Rule> Spd::policy_rules(bool with_ports) {
  const std::vector<PortRange> any{PortRange{}};
  std::vector<RuleTable::Rule> rules;
  for (uint32_t i = 0; i < policies_.size(); ++i) {
    const Policy& policy = policies_[i];
    mask_.has_transport |= policy.protocol || policy.looks_at_ports();
    const auto add = [&](const Prefix& local, const Prefix& remote) {
      mask_.add(local, remote);
      for (const PortRange here : with_ports ? policy.local_ports : any) {
        for (const PortRange there : with_ports ? policy.remote_ports : any) {
          rules.push_back(
              {i, local, remote, {policy.outbound, policy.inbound}, policy.protocol, here, there});
        }
      }
    };
    for (const Prefix& local : policy.local_subnets) {
      for (const Prefix& remote : policy.remote_subnets) add(local, remote);
    }
  }
  return rules;
}

std::vector<RuleTable::Rule> Spd::tunnel_rules() {
  std::vector<RuleTable::Rule> rules;
  for (uint32_t i = 0; i < tunnels_.size(); ++i) {
    const TunnelSpec& tunnel = tunnels_[i].spec;
    for (const Prefix& local : tunnel.local_subnets) {
      for (const Prefix& remote : tunnel.remote_subnets) {
        mask_.add(local, remote);
        if (tunnel.is_named_by_policy) continue;
        rules.push_back({i, local, remote});
        if (!tunnels_.has_negotiated()) continue;
        by_subnets_.emplace_back(local.network(), remote.network(), i);
        subnet_lengths_.emplace(local.length, remote.length);
      }
    }
  }
  std::ranges::sort(by_subnets_);
  return rules;
}

void Spd::continue_counts_of(const Spd& earlier) {
  std::map<std::pair<std::string_view, Action>, size_t> places;
  for (size_t i = 0; i < earlier.policies_.size(); ++i) {
    places[{earlier.policies_[i].name, earlier.policies_[i].action}] = i;
  }
  for (size_t i = 0; i < policies_.size(); ++i) {
    const auto place = places.find({policies_[i].name, policies_[i].action});
    if (place != places.end()) counts_[i] = earlier.counts_[place->second];
  }
  counts_.back() = earlier.counts_.back();
}

uint32_t Spd::match_policy(const Flow& flow) const {
  if (flow.shown == Flow::Shown::kPorts && looks_at_ports_) return with_ports_.match(flow);
  if (flow.shown == Flow::Shown::kAddresses && mask_.has_transport) return Decision::kUndecided;
  const uint32_t first = without_ports_.match(flow);
  const bool needs_ports = first != Decision::kNoPolicy && policies_[first].looks_at_ports();
  return needs_ports ? Decision::kUndecided : first;
}

Decision Spd::look_up(const Flow& flow) const {
  const uint32_t index = match_policy(flow);
  if (index == Decision::kUndecided) return {Action::kDiscard, index};
  if (index == Decision::kNoPolicy) {
    const uint32_t tunnel = tunnel_subnets_.match(flow);
    if (tunnel == RuleTable::kNoRule) return {};
    return {Action::kProtect, index, &tunnels_[tunnel]};
  }
  const Policy& policy = policies_[index];
  return {policy.action, index,
          policy.action == Action::kProtect ? &tunnels_[policy.tunnel] : nullptr};
}

// An ICMP error goes the way of the packet that it quotes (RFC 4301 section 6.2), so that a
// router's can come back through a tunnel, and no bypass shows a protected packet's start.
Decision Spd::look_up(const Flows& flows) const {
  const Decision own = look_up(flows.own);
  if (!flows.quoted || own.action == Action::kProtect) return own;
  const bool is_barred = own.action == Action::kDiscard && !own.is_default() &&
                         (!own.is_listed() || policies_[own.policy].protocol);
  if (is_barred) return own;
  const Decision quoted = look_up(*flows.quoted);
  if (quoted.action == Action::kProtect) return quoted;
  if (own.action == Action::kBypass) return quoted.action == Action::kBypass ? own : quoted;
  if (quoted.action != Action::kBypass) return own;
  const Policy& bypass = policies_[quoted.policy];
  return bypass.inbound && bypass.outbound ? quoted : own;
}

Decision Spd::look_up_decrypted(const Flows& flows, const Tunnel& tunnel) const {
  const Decision decision = look_up(flows);
  if (decision.action == Action::kDiscard || decision.tunnel == &tunnel) return decision;
  // Tunnels whose subnets overlap may each bring what they cover.
  const auto overlaps = [&](const Decision& first, const Flow& flow) {
    return !first.is_listed() && !tunnel.spec.is_named_by_policy && tunnel.spec.covers(flow);
  };
  const Decision by_subnets{Action::kProtect, Decision::kNoPolicy, &tunnel};
  if (overlaps(decision, flows.own)) return by_subnets;
  if (!flows.quoted) return {};
  // A router on this tunnel's path may have an address that another tunnel covers (section 6.2).
  const Decision quoted = look_up(*flows.quoted);
  if (quoted.action != Action::kProtect) return {};
  if (quoted.tunnel == &tunnel) return quoted;
  return overlaps(quoted, *flows.quoted) ? by_subnets : Decision{};
}

const Tunnel* Spd::next_match(const Tunnel& earlier, const Flow& flow) const {
  uint32_t best = RuleTable::kNoRule;
  for (const auto& [local_length, remote_length] : subnet_lengths_) {
    const Prefix local = Prefix{flow.local, local_length}.network();
    const Prefix remote = Prefix{flow.remote, remote_length}.network();
    const auto next =
        std::ranges::upper_bound(by_subnets_, std::tuple(local, remote, earlier.index));
    if (next != by_subnets_.end() && get<0>(*next) == local && get<1>(*next) == remote) {
      best = std::min(best, get<2>(*next));
    }
  }
  return best == RuleTable::kNoRule ? nullptr : &tunnels_[best];
}

}  // namespace warpseal
