#include "pipeline/lane/router.h"

#include "pipeline/lane/own_packets.h"

namespace warpseal {
namespace {

// RFC 4291 sections 2.5.2, 2.5.3 and 2.5.6.
bool may_leave_its_link(const IpPacket& ip) {
  const auto is_global = [](const Address& end) {
    return end.is_unicast() && !end.is_link_local();
  };
  return !ip.is_ipv6() || (is_global(ip.source()) && is_global(ip.destination()));
}

}  // namespace

bool Router::lets_pass(rte_mbuf* packet, Origin origin, size_t mtu) {
  const IpPacket ip = ip_of(packet);
  if (!may_leave_its_link(ip)) {
    context_.stats.drop(packet, side_of(origin), Drop::kNoRoute);
  } else if (ip.ttl() <= 1) {
    responder_.refuse(packet, origin, Drop::kTtlExpired, icmp::kTimeExceeded);
  } else if (ip.size() > mtu) {
    responder_.refuse(packet, origin, Drop::kTooBig, icmp::too_big(mtu));
  } else {
    return true;
  }
  return false;
}

void Router::forward(rte_mbuf* packet, Origin origin) {
  const Side to = opposite(side_of(origin));
  const Interface& interface = context_.interface(to);
  const IpPacket ip = ip_of(packet);
  if (interface.owns(ip.destination()) && may_leave_its_link(ip)) {
    return responder_.take_own(packet, origin);
  }
  // Cutting it would wrap the offset, and make a first fragment that no policy has seen.
  if (!ip.is_ipv6() && ip.ipv4().ends_out_of_range()) {
    return context_.stats.drop(packet, side_of(origin), Drop::kMalformed);
  }
  const size_t mtu = interface.port.mtu();
  if (!lets_pass(packet, origin, ip.may_be_fragmented() ? SIZE_MAX : mtu)) return;
  ip.decrement_ttl();
  context_.egress[to].send(packet, mtu, 0, context_.now);
}

void Router::carry_out(const Decision& decision, rte_mbuf* packet, Origin origin) {
  const Side from = side_of(origin);
  context_.tell_trace(packet, decision);
  // What a policy protects must not come in the clear (RFC 4301 section 5.2), nor go so.
  if (decision.action == Action::kProtect ||
      (decision.action == Action::kBypass && own_packets::is_for_tunnel(packet))) {
    return context_.stats.drop(packet, from, Drop::kNoTunnel);
  }
  context_.classifier.count(decision, from, ip_of(packet).size());
  if (decision.action == Action::kBypass) return forward(packet, origin);
  if (!decision.is_listed()) {
    return context_.stats.drop(packet, from,
                               decision.is_default() ? Drop::kNoTunnel : Drop::kStrayFragment);
  }
  if (context_.policies()[decision.policy].notifies && origin == Origin::kPlainLink) {
    return responder_.refuse(packet, origin, Drop::kPolicy, icmp::kProhibited);  // section 5.1.1
  }
  context_.stats.drop(packet, from, Drop::kPolicy);
}

}  // namespace warpseal
