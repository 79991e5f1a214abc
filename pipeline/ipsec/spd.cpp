#include "pipeline/ipsec/spd.h"

namespace warpseal {

Spd::Spd(std::vector<Policy> policies, const TunnelTable& tunnels, size_t lanes)
    : policies_(std::move(policies)), tunnels_(tunnels) {
  for (const Policy& policy : policies_) {
    Tables& tables = tables_[index_of(policy.vrf)];
    tables.looks_at_ports |= policy.looks_at_ports();
    tables.has_transport |= policy.protocol || policy.looks_at_ports();
    mask_.has_transport |= tables.has_transport;
  }
  for (const auto& [vrf, rules] : policy_rules(false)) {
    tables_[index_of(vrf)].without_ports = RuleTable(rules, false);
  }
  for (const auto& [vrf, rules] : policy_rules(true)) {
    tables_[index_of(vrf)].with_ports = RuleTable(rules, true);
  }
  for (const auto& [vrf, rules] : tunnel_rules()) {
    tables_[index_of(vrf)].tunnel_subnets = RuleTable(rules, false);
  }
  for (size_t i = 0; i <= policies_.size(); ++i) counts_.emplace_back(new LaneCounts[lanes]);
}

std::map<VrfId, Spd::Rules> Spd::policy_rules(bool with_ports) {
  const std::vector<PortRange> any{PortRange{}};
  std::map<VrfId, Rules> rules;
  for (uint32_t i = 0; i < policies_.size(); ++i) {
    const Policy& policy = policies_[i];
    if (with_ports && !tables_[index_of(policy.vrf)].looks_at_ports) continue;
    const auto add = [&](const Prefix& local, const Prefix& remote) {
      mask_.add(local, remote);
      for (const PortRange here : with_ports ? policy.local_ports : any) {
        for (const PortRange there : with_ports ? policy.remote_ports : any) {
          rules[policy.vrf].push_back(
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

std::map<VrfId, Spd::Rules> Spd::tunnel_rules() {
  std::map<VrfId, Rules> rules;
  for (uint32_t i = 0; i < tunnels_.size(); ++i) {
    const TunnelSpec& tunnel = tunnels_[i].spec;
    for (const Prefix& local : tunnel.local_subnets) {
      for (const Prefix& remote : tunnel.remote_subnets) {
        mask_.add(local, remote);
        if (tunnel.is_named_by_policy || tunnel.interface) continue;
        rules[tunnel.vrf].push_back({i, local, remote});
        if (!tunnels_.has_negotiated()) continue;
        by_subnets_.emplace_back(tunnel.vrf, local.network(), remote.network(), i);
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
  const Tables& tables = tables_for(flow);
  if (flow.shown == Flow::Shown::kPorts && tables.looks_at_ports)
    return tables.with_ports.match(flow);
  if (flow.shown == Flow::Shown::kAddresses && tables.has_transport) return Decision::kUndecided;
  const uint32_t first = tables.without_ports.match(flow);
  const bool needs_ports = first != Decision::kNoPolicy && policies_[first].looks_at_ports();
  return needs_ports ? Decision::kUndecided : first;
}

Decision Spd::look_up(const Flow& flow) const {
  const uint32_t index = match_policy(flow);
  if (index == Decision::kUndecided) return {Action::kDiscard, index};
  if (index == Decision::kNoPolicy) {
    const uint32_t tunnel = tables_for(flow).tunnel_subnets.match(flow);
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
  const Decision by_subnets{Action::kProtect, Decision::kNoPolicy, &tunnel};
  // What a policy-based tunnel protects must come by that tunnel.
  if (tunnel.spec.interface && (decision.is_default() || decision.action != Action::kDiscard)) {
    const bool fits = decision.action != Action::kProtect && tunnel.spec.covers(flows);
    return fits ? by_subnets : Decision{};
  }
  if (decision.action == Action::kDiscard || decision.tunnel == &tunnel) return decision;
  // Tunnels whose subnets overlap may each bring what they cover.
  const auto overlaps = [&](const Decision& first, const Flow& flow) {
    return !first.is_listed() && !tunnel.spec.is_named_by_policy && tunnel.spec.covers(flow);
  };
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
        std::ranges::upper_bound(by_subnets_, std::tuple(flow.vrf, local, remote, earlier.index));
    if (next != by_subnets_.end() && *next == std::tuple(flow.vrf, local, remote, get<3>(*next))) {
      best = std::min(best, get<3>(*next));
    }
  }
  return best == RuleTable::kNoRule ? nullptr : &tunnels_[best];
}

}  // namespace warpseal
