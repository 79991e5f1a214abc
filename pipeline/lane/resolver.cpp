#include "pipeline/lane/resolver.h"

#include "pipeline/lane/parser.h"

namespace warpseal {
namespace {

using enum FlowAction;

FlowEntry drop_for(Drop reason, uint16_t policy = FlowEntry::kNotCounted) {
  return {kDrop, static_cast<uint8_t>(reason), policy};
}

FlowEntry hand_to(Sa& sa, uint16_t policy = FlowEntry::kNotCounted) {
  return {kHandoff, static_cast<uint8_t>(sa.spec.lane), policy, 0, &sa};
}

}  // namespace

FlowEntry Resolver::resolve(const Packet& packet, Instant now) {
  if (packet.type == PacketType::kLink) return {kLocal};
  const bool is_decrypted = packet.arrival.origin == Origin::kTunnel;
  bool is_cacheable = (packet.key.tag & FlowKey::kUncached) == 0;
  const bool is_esp = (packet.key.tag & FlowKey::kEsp) != 0;
  FlowMask mask;
  FlowEntry answer;
  if (packet.type == PacketType::kFrame) {
    answer = resolve_frame(packet, now);
  } else if (is_decrypted) {
    answer = resolve_decrypted(packet, mask);
  } else if (output_.topology().vrf(packet.arrival.role).owns(packet.ip().destination())) {
    answer = is_esp ? resolve_esp(packet, now) : FlowEntry{kLocal};
  } else {
    answer = resolve_clear(packet, mask, now);
    is_cacheable &= !is_esp;  // someone else's, whose key lacks its source
  }
  if (is_decrypted) {
    answer.sa = packet.sa;
    // No new generation may come before it is freed, and another SA could get its address.
    is_cacheable &= !packet.sa->is_retired;
  }
  const bool needs_adjacency = answer.action == kEncrypt || answer.action == kForward;
  if (is_cacheable && answer.action < kLocal && (!needs_adjacency || answer.adjacency != nullptr)) {
    flows_.insert(packet, answer, mask, now);
  }
  return answer;
}

// A layer-2 tunnel is the only one.
FlowEntry Resolver::resolve_frame(const Packet& packet, Instant now) {
  if (packet.arrival.origin == Origin::kTunnel) {
    const Interface& egress = *output_.topology().vrf(Role::kPlain).interfaces.front();
    return {kBridge, static_cast<uint8_t>(egress.port)};
  }
  const Tunnel& tunnel = (*snapshot_->tunnels)[0];
  if (OutboundSa* sa = tunnel.child_sas().whole()) return encrypt_with(*sa, FlowEntry::kNotCounted);
  acquires_.acquire(tunnel, std::nullopt, now);
  tunnel.count_drop(Direction::kOutbound);
  return drop_for(Drop::kNoSa);
}

FlowEntry Resolver::resolve_esp(const Packet& packet, Instant now) {
  InboundSa* sa = sad_.inbound.find(esp::spi_of({packet.esp, packet.esp_length}));
  if (sa != nullptr)
    return sa->spec.lane == lane_ ? FlowEntry{.action = kDecrypt, .sa = sa} : hand_to(*sa);
  acquires_.note_unknown_spi(*snapshot_->tunnels, packet.ip().source(), now);
  return drop_for(Drop::kUnknownSpi);
}

FlowEntry Resolver::resolve_clear(const Packet& packet, FlowMask& mask, Instant now) {
  const Arrival arrival = packet.arrival;
  const Flows flows = Parser::flows_of(packet);
  const Decision decision = snapshot_->spd->look_up(flows);
  trace(packet, decision);
  if (decision.action == Action::kDiscard) return discard(packet, decision);
  if (decision.action == Action::kProtect) {
    // What a policy protects must not come in the clear (RFC 4301 section 5.2).
    if (arrival.role == Role::kCipher) return drop_for(Drop::kNoTunnel);
    const FlowEntry answer = protect(decision, flows, mask, now);
    const bool stays = answer.action != kDrop && !packet.ip().may_leave_its_link();
    return stays ? drop_for(Drop::kNoRoute, counter_of(decision)) : answer;
  }
  if (arrival.origin != Origin::kLink) return drop_for(Drop::kNoTunnel);
  const Role role = output_.topology().role_for_bypass(arrival.role, packet.ip().destination());
  // The gateway is no router for strangers.
  if (role == Role::kCipher && arrival.role == Role::kCipher) {
    return drop_for(Drop::kNoRoute, counter_of(decision));
  }
  return forward(packet, role, counter_of(decision));
}

// It asks for the tunnels that it passes over, and soon again, so that traffic returns to them.
FlowEntry Resolver::protect(const Decision& decision, const Flows& flows, FlowMask& mask,
                            Instant now) {
  bool has_passed_over = false;
  OutboundSa* sa =
      snapshot_->spd->select_sa(decision, flows, [&](const Tunnel& tunnel, const Flow& flow) {
        const ChildSaMap& child_sas = tunnel.child_sas();
        mask.add(child_sas.mask());
        OutboundSa* sender = child_sas.sender_for(flow);
        if (sender == nullptr) acquires_.acquire(tunnel, flow, now);
        has_passed_over |= sender == nullptr;
        return sender;
      });
  if (sa == nullptr) {
    decision.tunnel->count_drop(Direction::kOutbound);
    return drop_for(Drop::kNoSa, counter_of(decision));
  }
  if (has_passed_over) flows_.expire_by(now + limits::kSaEventInterval);
  return encrypt_with(*sa, counter_of(decision));
}

FlowEntry Resolver::encrypt_with(OutboundSa& sa, uint16_t policy) {
  if (sa.spec.lane != lane_) return hand_to(sa, policy);
  sa.update_template();
  const TunnelHeader& header = sa.header();
  Adjacency* adjacency = output_.find_adjacency(Role::kCipher, header.remote, header.mtu);
  return {.action = kEncrypt, .policy = policy, .sa = &sa, .adjacency = adjacency};
}

FlowEntry Resolver::resolve_decrypted(const Packet& packet, FlowMask& mask) {
  const Tunnel* tunnel = snapshot_->tunnels->tunnel_of(*packet.sa);
  if (tunnel == nullptr) return drop_for(Drop::kUnknownSpi);
  const Flows flows = Parser::flows_of(packet);
  const Decision decision = snapshot_->spd->look_up_decrypted(flows, *tunnel);
  if (decision.is_default()) return drop_for(Drop::kSelectorMismatch);
  trace(packet, decision);
  if (decision.action != Action::kProtect) return discard(packet, decision);

  const uint16_t policy = counter_of(decision);
  const ChildSaMap& child_sas = tunnel->child_sas();
  const uint32_t group = packet.sa->spec.group;
  mask.add(child_sas.mask());
  if (!child_sas.admits(group, flows.own) &&
      !(flows.quoted && child_sas.admits(group, *flows.quoted))) {
    return drop_for(Drop::kSelectorMismatch, policy);
  }
  if (belongs_in_another_tunnel(packet, *tunnel, mask)) return {kTransit, 0, policy};
  return forward(packet, Role::kPlain, policy);
}

// A plain route comes first, and nothing goes back to the networks that it came from.
bool Resolver::belongs_in_another_tunnel(const Packet& packet, const Tunnel& from,
                                         FlowMask& mask) const {
  const Topology& topology = output_.topology();
  const Address destination = packet.ip().destination();
  if (topology.route(Role::kPlain, destination) || topology.vrf(Role::kPlain).owns(destination)) {
    return false;
  }
  Packet onward = packet;
  onward.arrival.origin = Origin::kTransit;
  const Flows flows = Parser::flows_of(onward);
  const Decision decision = snapshot_->spd->look_up(flows);
  FlowMask as_outbound = snapshot_->spd->mask();
  as_outbound.remote_bits = as_outbound.local_bits;
  mask.add(as_outbound);
  return decision.action == Action::kProtect && decision.tunnel != &from &&
         !from.spec.covers(flows.own);
}

FlowEntry Resolver::forward(const Packet& packet, Role role, uint16_t policy) {
  const IpPacket ip = packet.ip();
  const bool leaves =
      ip.may_leave_its_link() && !output_.topology().vrf(role).owns(ip.destination());
  return {.action = kForward,
          .detail = static_cast<uint8_t>(role),
          .policy = policy,
          .adjacency = leaves ? output_.find_adjacency(role, ip.destination()) : nullptr};
}

FlowEntry Resolver::discard(const Packet& packet, const Decision& decision) const {
  const uint16_t policy = counter_of(decision);
  if (!decision.is_listed()) {
    return drop_for(decision.is_default() ? Drop::kNoTunnel : Drop::kStrayFragment, policy);
  }
  const bool notifies = snapshot_->spd->policies()[decision.policy].notifies &&
                        packet.arrival.direction() == Direction::kOutbound;  // section 5.1.1
  return notifies ? FlowEntry{kReject, 0, policy} : drop_for(Drop::kPolicy, policy);
}

uint16_t Resolver::counter_of(const Decision& decision) const {
  if (decision.is_listed()) return decision.policy;
  return decision.is_default() ? snapshot_->spd->policies().size() : FlowEntry::kNotCounted;
}

void Resolver::trace(const Packet& packet, const Decision& decision) {
  if (!tracer_.is_tracing()) return;
  if (decision.is_listed()) {
    tracer_.note_name(packet.mbuf, TraceRecord::kByPolicy,
                      snapshot_->spd->policies()[decision.policy].name);
  }
  if (decision.tunnel != nullptr) {
    tracer_.note_name(packet.mbuf, TraceRecord::kForTunnel, decision.tunnel->spec.name);
  }
}

}  // namespace warpseal
