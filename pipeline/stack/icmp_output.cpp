#include "pipeline/stack/icmp_output.h"

namespace warpseal {

IcmpOutput::IcmpOutput(IpOutput& output, IpsecHooks& ipsec, const PacketPool& pool,
                       Accounting& stats)
    : output_(output),
      ipsec_(ipsec),
      pool_(pool),
      stats_(stats),
      limits_(output.topology().ports().size() + 1) {}

void IcmpOutput::answer_echo(rte_mbuf* packet, Arrival arrival, Instant now) {
  const PortId port = output_.topology().interface(arrival.interface).port;
  stats_.count_delivery(packet, port, Delivery::kConsumed);
  set_ip(packet, icmp::turn_into_echo_reply(ip_of(packet)).bytes());
  send_back(packet, packet, arrival, now);
}

void IcmpOutput::refuse(rte_mbuf* packet, Arrival arrival, Drop reason, icmp::Error error,
                        Instant now) {
  const Topology& topology = output_.topology();
  const Interface& interface = topology.interface(arrival.interface);
  const Vrf& vrf = topology.vrf(arrival.vrf);
  const IpPacket ip = ip_of(packet);
  Limits& own = arrival.is_decrypted() ? limits_.back() : limits_[interface.port];
  FairRateLimit& limit = reason == Drop::kTooBig ? own.too_big : own.others;
  if (icmp::may_send_error_about(ip) && !vrf.owns(ip.source()) &&
      limit.take(ip.source().hash(), now)) {
    // Through a tunnel, the address next to the destination is the one that its selectors cover.
    auto source = vrf.owns(ip.destination()) ? std::optional(ip.destination())
                  : arrival.is_decrypted() ? topology.source_towards(arrival.vrf, ip.destination())
                                           : vrf.source_on(interface, ip.source());
    if (!source && arrival.is_decrypted())
      source = ipsec_.tunnel_address(arrival.vrf, ip.is_ipv6());
    if (rte_mbuf* answer = source ? pool_.allocate_ip(icmp::error_length(ip)) : nullptr) {
      icmp::write_error(ip_of(answer).bytes(), error, *source, ip);
      send_back(answer, packet, arrival, now);
    }
  }
  stats_.drop(packet, arrival.direction(), reason);
}

bool IcmpOutput::may_forward(rte_mbuf* packet, Arrival arrival, size_t max_length, Instant now) {
  const IpPacket ip = ip_of(packet);
  if (!ip.may_leave_its_link()) {
    stats_.drop(packet, arrival.direction(), Drop::kNoRoute);
  } else if (ip.ttl() <= 1) {
    refuse(packet, arrival, Drop::kTtlExpired, icmp::kTimeExceeded, now);
  } else if (ip.size() > max_length) {
    refuse(packet, arrival, Drop::kTooBig, icmp::too_big(max_length), now);
  } else {
    return true;
  }
  return false;
}

void IcmpOutput::send_back(rte_mbuf* answer, const rte_mbuf* cause, Arrival arrival, Instant now) {
  const Topology& topology = output_.topology();
  if (arrival.origin != Origin::kLink) {
    const std::vector<const Interface*>& links = topology.vrf(arrival.vrf).interfaces;
    const Interface& from = links.empty() ? topology.interfaces().front() : *links.front();
    stats_.count_generated(from.port, 1);
    return ipsec_.send_through_tunnel(answer, from.id, arrival.vrf);
  }
  const Interface& interface = topology.interface(arrival.interface);
  stats_.count_generated(interface.port, 1);
  if (ip_of(answer).size() > interface.mtu) return output_.send_own(answer, arrival.vrf, now);
  output_.neighbours(interface.port)
      .transmit(answer, {interface, ethernet::source(frame_of(cause))});
}

}  // namespace warpseal
