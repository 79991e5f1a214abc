#include "pipeline/ipsec/tunnel_table.h"

#include <array>

#include "common/limits.h"

namespace warpseal {

TunnelTable::TunnelTable(std::vector<TunnelSpec> specs) : whole_(specs.size()) {
  for (TunnelSpec& spec : specs) {
    tunnels_.push_back(std::make_unique<Tunnel>(std::move(spec), size()));
  }
  index_selectors();
  index_peers();
  find_lone_tunnels();
  if (has_negotiated_) index_stand_ins();
}

void TunnelTable::introduce(size_t index, uint64_t identity, uint32_t inbound_lane) {
  tunnels_[index]->identity = identity;
  tunnels_[index]->inbound_lane = inbound_lane;
  by_identity_.emplace(identity, tunnels_[index].get());
}

const Tunnel* TunnelTable::tunnel_of(const InboundSa& sa) const {
  const Tunnel& own = sa.tunnel();
  if (own.index < size() && tunnels_[own.index].get() == &own) return &own;
  auto found = by_identity_.find(own.identity);
  if (found == by_identity_.end()) found = by_identity_.find(sa.former_identity);
  return found == by_identity_.end() ? nullptr : found->second;
}

void TunnelTable::index_selectors() {
  std::vector<RuleTable::Rule> rules;
  for (const auto& tunnel : tunnels_) {
    if (tunnel->spec.is_named_by_policy) continue;
    for (const Prefix& local : tunnel->spec.local_subnets) {
      for (const Prefix& remote : tunnel->spec.remote_subnets) {
        rules.push_back({tunnel->index, local, remote});
      }
    }
  }
  selectors_ = RuleTable(rules, false);
}

void TunnelTable::index_peers() {
  for (const auto& tunnel : tunnels_) {
    const TunnelSpec& spec = tunnel->spec;
    if (spec.remote) by_peer_.push_back(tunnel.get());
    if (spec.encapsulation.in_udp || spec.is_negotiated) {
      udp_ports_.set(spec.encapsulation.local_port);
    }
    has_negotiated_ |= spec.is_negotiated;
  }
  std::ranges::sort(by_peer_, {}, [](const Tunnel* tunnel) {
    return std::pair(*tunnel->spec.remote, tunnel->index);
  });
}

std::span<const Tunnel* const> TunnelTable::tunnels_to(const Address& remote) const {
  return std::ranges::equal_range(
      by_peer_, remote, {}, [](const Tunnel* tunnel) -> auto& { return *tunnel->spec.remote; });
}

const Tunnel* TunnelTable::match_outbound(std::span<const uint8_t*> headers,
                                          std::span<OutboundSa*> found) const {
  std::array<uint32_t, limits::kMaxRxBurst> numbers;
  selectors_.match(headers, numbers);
  for (size_t i = 0; i < headers.size(); ++i) {
    const bool matches = numbers[i] != RuleTable::kNoRule;
    found[i] = matches ? whole_[numbers[i]].load(std::memory_order_acquire) : nullptr;
  }
  return numbered(numbers[headers.size() - 1]);
}

const Tunnel* TunnelTable::match_after(const Tunnel& earlier, const Flow& flow) const {
  if (can_match_alone(earlier)) return nullptr;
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
  return numbered(best);
}

void TunnelTable::index_stand_ins() {
  for (const auto& tunnel : tunnels_) {
    if (tunnel->spec.is_named_by_policy || can_match_alone(*tunnel)) continue;
    for (const Prefix& local : tunnel->spec.local_subnets) {
      for (const Prefix& remote : tunnel->spec.remote_subnets) {
        by_subnets_.emplace_back(local.network(), remote.network(), tunnel->index);
        subnet_lengths_.emplace(local.length, remote.length);
      }
    }
  }
  std::ranges::sort(by_subnets_);
}

void TunnelTable::find_lone_tunnels() {
  constexpr size_t kFewSubnets = 8;
  std::vector<std::pair<Prefix, uint32_t>> subnets;
  for (uint32_t i = 0; i < size(); ++i) {
    const TunnelSpec& spec = tunnels_[i]->spec;
    matches_alone_.push_back(spec.local_subnets.size() + spec.remote_subnets.size() <= kFewSubnets);
    for (const Prefix& subnet : spec.remote_subnets) subnets.emplace_back(subnet.network(), i);
  }
  // Prefixes nest or are disjoint, so in this order each follows the widest one that holds it.
  std::sort(subnets.begin(), subnets.end());
  for (auto widest = subnets.begin(), end = widest; widest != subnets.end(); widest = end) {
    end = std::find_if(widest, subnets.end(),
                       [&](const auto& subnet) { return !widest->first.contains(subnet.first); });
    const auto same_tunnel = [&](const auto& subnet) { return subnet.second == widest->second; };
    if (std::all_of(widest, end, same_tunnel)) continue;
    for (auto subnet = widest; subnet != end; ++subnet) matches_alone_[subnet->second] = false;
  }
}

}  // namespace warpseal
