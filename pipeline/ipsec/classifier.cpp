#include "pipeline/ipsec/classifier.h"

namespace warpseal {
namespace {

size_t place_of(const Flow& flow, uint64_t more, size_t places) {
  const uint64_t mixed = flow.local.hash() + std::rotl(flow.remote.hash(), 32) + more;
  return ((mixed + static_cast<uint64_t>(flow.from)) * 0x9e3779b97f4a7c15 >> 40) % places;
}

}  // namespace

Classifier::Classifier(const PolicyTable& policies, const TunnelTable& tunnels, size_t lane)
    : policies_(&policies),
      tunnels_(&tunnels),
      lane_(lane),
      recent_flows_(limits::kRecentFlows),
      first_fragments_(limits::kFollowedDatagrams) {}

void Classifier::use(const PolicyTable& policies, const TunnelTable& tunnels) {
  policies_ = &policies;
  tunnels_ = &tunnels;
  for (Remembered& recent : recent_flows_) recent.flow.reset();
}

Decision Classifier::decide(const IpPacket& ip, Side from, Instant now) {
  const NextLayer next = ip.next_layer();
  const Decision own = decide(flow_of(ip, next, from, now));
  if (!protocol::is_icmp(next.protocol) || own.action == Action::kProtect) return own;
  const auto offender = icmp::offender_in(ip);
  return offender ? decide_error(own, *offender, from) : own;
}

// An ICMP error goes the way of the packet that it quotes (RFC 4301 section 6.2), so that a
// router's can come back through a tunnel, and no bypass shows a protected packet's start.
Decision Classifier::decide_error(const Decision& own, const IpPacket& offender, Side from) {
  const bool is_barred = own.action == Action::kDiscard && !own.is_default() &&
                         (!own.is_listed() || (*policies_)[own.policy].protocol);
  if (is_barred) return own;
  const Decision quoted = decide(Flow::of(offender, offender.next_layer(), opposite(from)));
  if (quoted.action == Action::kProtect) return quoted;
  if (own.action == Action::kBypass) return quoted.action == Action::kBypass ? own : quoted;
  if (quoted.action != Action::kBypass) return own;
  const Policy& bypass = (*policies_)[quoted.policy];
  return bypass.inbound && bypass.outbound ? quoted : own;
}

Decision Classifier::decide_tunnelled(const IpPacket& ip, Side from, const Tunnel& tunnel,
                                      Instant now) {
  const Decision decision = decide(ip, from, now);
  if (decision.action == Action::kDiscard || decision.tunnel == &tunnel) return decision;
  // Tunnels whose subnets overlap may each bring what they cover.
  const Flow flow = Flow::of(ip, ip.next_layer(), from);
  if (!decision.is_listed() && !tunnel.spec.is_named_by_policy &&
      tunnel.spec.subnets_for(flow.local, flow.remote)) {
    return {Action::kProtect, PolicyTable::kNoPolicy, &tunnel};
  }
  return {};
}

// Later fragments take the ports of their first (RFC 4301 sections 7.3 and 7.4).
Flow Classifier::flow_of(const IpPacket& ip, const NextLayer& next, Side from, Instant now) {
  const Flow flow = Flow::of(ip, next, from);
  if (!next.is_fragment) return flow;
  Datagram& first = first_fragments_[place_of(flow, next.fragment_id, limits::kFollowedDatagrams)];
  if (!next.is_later_fragment) {
    first = {flow, next.fragment_id, now + limits::kReassemblyTime};
    return flow;
  }
  const bool follows = now < first.forgotten_at && first.id == next.fragment_id &&
                       first.flow.from == from && first.flow.local == flow.local &&
                       first.flow.remote == flow.remote &&
                       (ip.is_ipv6() || first.flow.protocol == flow.protocol);
  return follows ? first.flow : flow;
}

Decision Classifier::decide(const Flow& flow) {
  // Without policies only the addresses matter, and so far fewer flows have to be told apart.
  const Flow key = policies_->empty() ? Flow{flow.local, flow.remote} : flow;
  const uint64_t ports = uint64_t{key.local_port} << 24 | uint64_t{key.remote_port} << 8;
  Remembered& recent = recent_flows_[place_of(key, ports, limits::kRecentFlows)];
  if (recent.flow != key) recent = {key, look_up(key)};
  return recent.decision;
}

Decision Classifier::look_up(const Flow& flow) const {
  const uint32_t index = policies_->match(flow);
  if (index == PolicyTable::kUndecided) return {Action::kDiscard, index};
  if (index == PolicyTable::kNoPolicy) {
    const Tunnel* tunnel = tunnels_->match(flow);
    return {tunnel != nullptr ? Action::kProtect : Action::kDiscard, index, tunnel};
  }
  const Policy& policy = (*policies_)[index];
  return {policy.action, index,
          policy.action == Action::kProtect ? &(*tunnels_)[policy.tunnel] : nullptr};
}

}  // namespace warpseal
