#include "pipeline/lane/responder.h"

#include "pipeline/io/vlan.h"
#include "pipeline/lane/own_packets.h"

namespace warpseal {

void Responder::take_own(rte_mbuf* packet, Origin origin) {
  if (offer_to_host(packet, origin)) return;
  const IpPacket ip = ip_of(packet);
  if (!icmp::is_echo_request(ip)) {
    return context_.stats.drop(packet, side_of(origin), Drop::kUnsupportedProtocol);
  }
  context_.stats.count_local(packet, side_of(origin));
  set_ip(packet, icmp::turn_into_echo_reply(ip).bytes());
  send_back(packet, packet, origin);
}

void Responder::refuse(rte_mbuf* packet, Origin origin, Drop reason, icmp::Error error) {
  const bool tunnelled = origin == Origin::kTunnel;
  const Interface& interface = context_.interface(tunnelled ? Side::kPlain : side_of(origin));
  const IpPacket ip = ip_of(packet);
  if (icmp::may_send_error_about(ip) && !interface.owns(ip.source()) &&
      errors_[static_cast<size_t>(origin)].take(context_.now)) {
    // Through a tunnel, the address next to the destination is the one that its selectors cover.
    const auto source = tunnelled ? interface.source_towards(ip.destination())
                                  : interface.source_on(arrival_link(packet, origin), ip.source());
    rte_mbuf* answer = source ? context_.fabric.pool.allocate_ip(icmp::error_length(ip)) : nullptr;
    if (answer != nullptr) {
      icmp::write_error(ip_of(answer).bytes(), error, *source, ip);
      send_back(answer, packet, origin);
    }
  }
  context_.stats.drop(packet, side_of(origin), reason);
}

LinkIndex Responder::arrival_link(const rte_mbuf* packet, Origin origin) const {
  return context_.interface(side_of(origin)).link_of(vlan_of(packet)).value_or(0);
}

void Responder::send_back(rte_mbuf* answer, const rte_mbuf* cause, Origin origin) {
  if (origin == Origin::kTunnel) {
    context_.stats.sides.plain.generated.add();
    return own_packets::hand_to_tunnel(context_, answer);
  }
  const Side side = side_of(origin);
  const Interface& interface = context_.interface(side);
  ethernet::write_header(frame_of(answer), ethernet::source(frame_of(cause)), interface.port.mac(),
                         ethernet::type_of_ip(ip_of(answer).is_ipv6()));
  if (ip_of(answer).size() <= interface.port.mtu()) {
    return context_.egress[side].transmitter().send_own(
        answer, interface.links[arrival_link(cause, origin)]);
  }
  context_.stats.sides[side].generated.add();
  context_.egress[side].send(answer, interface.port.mtu(), context_.own_fragment_id(),
                             context_.now);
}

}  // namespace warpseal
