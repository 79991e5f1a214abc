#include "pipeline/lane/delivery.h"

namespace warpseal {

void Delivery::drop(rte_mbuf* packet, Drop reason) {
  context_.stats.drop(packet, Side::kCipher, reason);
}

void Delivery::refuse(rte_mbuf* packet, InboundSa& sa, Drop reason, uint64_t sequence) {
  if (reason != Drop::kEngineFailure) sa.errors.note(sequence, sa.window.highest(), context_.now);
  if (reason == Drop::kAuthFailed) esn_search_.note_auth_failure(sa);
  drop(packet, reason);
}

// For the newest authentic packet, so that neither a forgery nor a replay can turn the tunnel
// aside (RFC 7296 section 2.23). A key manager has its own messages to move as well.
void Delivery::follow_peer(InboundSa& sa, const TunnelHeader& way, const IpPacket& outer) {
  const NextLayer next = outer.next_layer();
  const Tunnel& tunnel = sa.tunnel();
  if (next.protocol != protocol::kUdp || !tunnel.spec.accepts_peer(outer.source())) return;
  const uint16_t port = udp::source_port(next.bytes);
  if (port == 0) return;
  if (!tunnel.spec.is_negotiated) {
    OutboundSa* sender = tunnel.child_sas().whole();
    if (sender != nullptr && sender->remote_port.value() != port) sender->remote_port.set(port);
  } else if (port != way.encapsulation.remote_port || outer.source() != way.remote) {
    context_.herald.report_move(sa, outer.source(), port, context_.now);
  }
}

void Delivery::finish_any(rte_mbuf* packet, InboundSa& sa, const Job& job, JobResult result) {
  if (result.status != JobStatus::kDone && result.status != JobStatus::kBadPadding) {
    if (sa.epochs != nullptr) sa.epochs->release(job.key, false);
    const bool forged = result.status == JobStatus::kAuthFailed;
    return refuse(packet, sa, forged ? Drop::kAuthFailed : Drop::kEngineFailure, job.sequence);
  }
  const TunnelHeader& way = sa.header();
  if (way.encapsulation.in_udp && job.sequence > sa.window.highest()) {
    follow_peer(sa, way, ip_of(packet));
  }
  if (!accept(packet, sa, job)) return;
  if (result.status == JobStatus::kBadPadding) return drop(packet, Drop::kBadPadding);

  const Bytes payload(job.payload, result.length);
  const uint8_t kind = result.next_header;
  if (kind == protocol::kNoNextHeader) return drop(packet, Drop::kDummy);  // section 2.6
  if (!way.carries(kind)) return drop(packet, Drop::kUnsupportedProtocol);
  if (way.encapsulation.is_layer2) return deliver_frame(packet, sa, payload);
  const auto inner = IpPacket::parse(payload, kind == protocol::kIpv6);
  if (!inner) return drop(packet, Drop::kMalformed);
  deliver_ip(packet, sa, *inner, job.note);
}

// If not, it takes the packet.
bool Delivery::counts(rte_mbuf* packet, InboundSa& sa, size_t bytes) {
  if (!context_.herald.allows(sa, sa.used().with_packet(bytes))) {
    drop(packet, Drop::kSaExpired);
    return false;
  }
  sa.count(bytes);
  return true;
}

void Delivery::deliver_frame(rte_mbuf* packet, InboundSa& sa, Bytes payload) {
  const Bytes frame = etherip::unwrap(payload);
  if (frame.empty()) return drop(packet, Drop::kMalformed);
  if (!counts(packet, sa, frame.size())) return;
  if (ethernet::payload_length(frame) > plain_mtu_ || !plain_->port.can_send(frame.size())) {
    return drop(packet, frame.size() > plain_mtu_ ? Drop::kTooBig : Drop::kMalformed);
  }
  set_frame(packet, frame);
  context_.egress.plain.transmitter().send(packet);
}

void Delivery::deliver_ip(rte_mbuf* packet, InboundSa& sa, const IpPacket& inner,
                          uint8_t outer_tos) {
  const QuickPass::State pass = sa.pass.look();
  const Tunnel* judge = context_.tunnels().tunnel_of(sa);
  if (judge == nullptr) return drop(packet, Drop::kUnknownSpi);
  const Tunnel& tunnel = *judge;
  set_ip(packet, inner.bytes());
  if (!tunnel_admits(packet, tunnel)) return;
  const auto is_in_group = [&](const Flow& flow) {
    return tunnel.child_sas().admits(sa.spec.group, flow);
  };
  if (sa.spec.group != SaSpec::kWholeTunnel &&
      !context_.classifier.try_flows(inner, Side::kCipher, context_.now, is_in_group)) {
    return drop(packet, Drop::kSelectorMismatch);
  }
  if (!esp::merge_ecn(outer_tos, inner)) return drop(packet, Drop::kCongestion);
  if (!counts(packet, sa, inner.size())) return;
  extend_pass(sa, pass, tunnel, inner);
  if (tunnel.spec.encapsulation.clamps_mss && inner.next_layer().protocol == protocol::kTcp) {
    tcp::clamp_mss(inner, std::min<size_t>(mtu_back(sa), plain_mtu_));
  }
  router_.forward(packet, Origin::kTunnel);
}

// If not, it takes the packet.
bool Delivery::tunnel_admits(rte_mbuf* packet, const Tunnel& tunnel) {
  const IpPacket inner = ip_of(packet);
  if (context_.policies().empty() && tunnel.spec.subnets_for(inner.destination(), inner.source())) {
    return true;
  }
  const Decision decision =
      context_.classifier.decide_tunnelled(inner, Side::kCipher, tunnel, context_.now);
  if (decision.action == Action::kProtect) {
    context_.tell_trace(packet, decision);
    context_.classifier.count(decision, Side::kCipher, inner.size());
    return true;
  }
  if (decision.is_default()) {
    drop(packet, Drop::kSelectorMismatch);
  } else {
    router_.carry_out(decision, packet, Origin::kTunnel);
  }
  return false;
}

// Each packet in UDP has to come the general way, for its port. And while the SA's tunnel and the
// lane's tables are of different configurations, the policies to come are not known.
void Delivery::extend_pass(InboundSa& sa, QuickPass::State seen, const Tunnel& tunnel,
                           const IpPacket& inner) {
  if (inner.is_ipv6() || sa.header().encapsulation.in_udp || !context_.policies().empty() ||
      &tunnel != &sa.tunnel()) {
    return;
  }
  const Flow flow{inner.destination(), inner.source()};
  auto subnets = tunnel.spec.subnets_for(flow.local, flow.remote);
  if (subnets) subnets = tunnel.child_sas().admitted_alike(*subnets, sa.spec.group, flow);
  if (!subnets) return;
  sa.recent_selector = {subnets->remote, subnets->local};
  if (sa.pass.covers(sa.bytes.value())) return;
  sa.pass.extend(seen, sa.spec.lifetime.quiet_until(sa.used(), sa.reported_state));
}

size_t Delivery::mtu_back(const InboundSa& sa) {
  const auto senders = sa.tunnel().child_sas().senders();
  if (!senders.empty()) return senders.front()->inner_mtu(senders.front()->header());
  const TunnelHeader& way = sa.header();
  return way.inner_mtu(*sa.spec.suite, way.mtu);
}

}  // namespace warpseal
