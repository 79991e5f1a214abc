#include "pipeline/stack/punt.h"

#include "pipeline/net/udp.h"

namespace warpseal {
namespace {

constexpr Mac kGatewayAsLinuxSeesIt{2, 0, 0, 0, 0, 1};

// The bursts of all kinds together fit the queue.
FairRateLimit limit_for(const HostQueues& host) {
  const unsigned rate = host.packets_per_second;
  return {rate, std::min<unsigned>(rate, limits::kHostQueuePackets / 8)};
}

}  // namespace

Punt::Punt(IpOutput& output, IpsecHooks& ipsec, Accounting& stats)
    : output_(output),
      ipsec_(ipsec),
      stats_(stats),
      tunnel_limits_(kHostTrafficKinds, limit_for(output.topology().tunnel_host())) {
  for (const Topology::PortInfo& port : output.topology().ports()) {
    PortState& state = ports_.emplace_back();
    if (port.host != nullptr) state.limits.assign(2 * kHostTrafficKinds, limit_for(*port.host));
  }
}

bool Punt::is_nat_port(const IpPacket& ip, Role role, size_t port_offset) const {
  const NextLayer next = ip.next_layer();
  return role == Role::kCipher && next.starts(protocol::kUdp, udp::kHeaderBytes) &&
         ipsec_.listens_on(load_be16(&next.bytes[port_offset]));
}

bool Punt::is_within_rate(PortId port, bool to_host, HostTraffic kind, const Address& peer,
                          Instant now) {
  return ports_[port].limits[2 * static_cast<size_t>(kind) + (to_host ? 1 : 0)].take(peer.hash(),
                                                                                     now);
}

bool Punt::punt(rte_mbuf* packet, Arrival arrival, Instant now) {
  const Topology& topology = output_.topology();
  const IpPacket ip = ip_of(packet);
  const Interface& ingress = topology.interface(arrival.interface);
  const Interface* owner = topology.vrf(arrival.vrf).owner_of(ip.destination());
  const Interface& interface = owner != nullptr ? *owner : ingress;
  const Topology::PortInfo& port = topology.ports()[interface.port];
  if (port.host == nullptr || interface.vrf != arrival.vrf || !port.shares_with_host(interface))
    return false;
  const auto kind = traffic_to_host(ip, is_nat_port(ip, arrival.role, 2));
  if (!kind || (kind == HostTraffic::kOspf && !port.carries_ospf)) return false;
  ethernet::write_header(frame_of(packet), group_mac_of(ip.destination()).value_or(interface.mac),
                         kGatewayAsLinuxSeesIt, ethernet::type_of_ip(ip.is_ipv6()));
  enqueue(packet, arrival, *port.host,
          is_within_rate(interface.port, true, *kind, ip.source(), now));
  return true;
}

void Punt::punt_from_tunnel(rte_mbuf* packet, Arrival arrival, uint64_t tunnel, Instant now) {
  const IpPacket ip = ip_of(packet);
  const auto kind = traffic_to_interface(ip);
  if (!kind) {
    const bool is_unicast = ip.destination().is_unicast();
    return stats_.drop(packet, Direction::kInbound,
                       is_unicast ? Drop::kHostRefused : Drop::kHostChatter);
  }
  TunnelTag::put(packet, tunnel);
  enqueue(packet, arrival, output_.topology().tunnel_host(),
          tunnel_limits_[static_cast<size_t>(*kind)].take(tunnel, now));
}

void Punt::enqueue(rte_mbuf* packet, Arrival arrival, const HostQueues& host, bool is_within_rate) {
  // Once it is in the queue it is not ours to look at, so a trace needs a second reference.
  rte_mbuf_refcnt_update(packet, 1);
  if (is_within_rate && host.to_host.put(packet)) {
    stats_.count_delivery(packet, output_.topology().interface(arrival.interface).port,
                          Delivery::kPunted);
  } else {
    stats_.drop(packet, arrival.direction(), Drop::kHostRate);
  }
  rte_pktmbuf_free(packet);
}

void Punt::inject_into_tunnels() {
  for (size_t i = 0; i < limits::kInjectedAtOnce; ++i) {
    rte_mbuf* packet = output_.topology().tunnel_host().from_host.take();
    if (packet == nullptr) return;
    stats_.count_generated(output_.topology().interfaces().front().port, 1);
    const auto ip = IpPacket::parse(ip_of(packet).bytes(), ip_of(packet).is_ipv6());
    if (const Verdict verdict = ip ? ipsec_.send_into_interface(packet) : Drop::kMalformed) {
      stats_.drop(packet, Direction::kOutbound, *verdict);
    }
  }
}

void Punt::inject(Instant now) {
  inject_into_tunnels();
  for (size_t id = 0; id < ports_.size(); ++id) {
    const Topology::PortInfo& port = output_.topology().ports()[id];
    TxQueue& queue = output_.queues()[id];
    const size_t backlog = queue.backlog();
    for (size_t i = 0; port.host != nullptr && i < limits::kInjectedAtOnce; ++i) {
      rte_mbuf* packet = port.host->from_host.take();
      if (packet == nullptr) break;
      stats_.count_generated(id, 1);
      if (const Verdict verdict = inject(packet, id, now)) {
        const bool is_harmless = verdict == Drop::kHostRefused && is_chatter(frame_of(packet));
        stats_.drop(packet, direction_from(port.role), is_harmless ? Drop::kHostChatter : *verdict);
      }
    }
    queue.expedite(backlog, limits::kTxBacklog / 2);
  }
}

Verdict Punt::inject(rte_mbuf* packet, PortId port, Instant now) {
  const Bytes frame = frame_of(packet);
  const uint16_t type = frame.size() < ethernet::kHeaderBytes ? 0 : ethernet::type(frame);
  if (type != ethernet::kTypeIpv4 && type != ethernet::kTypeIpv6) return Drop::kHostRefused;
  const auto ip =
      IpPacket::parse(frame.subspan(ethernet::kHeaderBytes), type == ethernet::kTypeIpv6);
  if (!ip) return Drop::kMalformed;
  set_ip(packet, ip->bytes());

  const Topology::PortInfo& info = output_.topology().ports()[port];
  const auto interfaces = info.interfaces;
  const auto from = std::ranges::find_if(interfaces, [&](const Interface& candidate) {
    return info.shares_with_host(candidate) && candidate.link.owns(ip->source());
  });
  if (from == interfaces.end()) return Drop::kHostRefused;
  const auto kind = traffic_from_host(*ip, is_nat_port(*ip, from->role, 0));
  if (!kind || (kind == HostTraffic::kOspf && !info.carries_ospf)) return Drop::kHostRefused;
  const Address to = ip->destination();
  const bool is_protected = to.is_unicast() && ipsec_.protects(*ip, *from, now);
  if (is_protected && from->role == Role::kCipher && kind != HostTraffic::kIke) {
    return Drop::kHostRefused;
  }
  // Last, since it lets the rest of the datagram follow.
  if (!follows_its_first_fragment(*ip, port)) return Drop::kHostRefused;
  if (!is_within_rate(port, false, *kind, to, now)) return Drop::kHostRate;

  if (const auto group = group_mac_of(to)) {
    output_.neighbours(port).transmit(packet, {*from, *group});
  } else if (to.is_link_local()) {
    output_.neighbours(port).send(packet, {to, from->id}, now);
  } else if (is_protected && from->role == Role::kPlain) {
    ipsec_.send_through_tunnel(packet, from->id, from->vrf);
  } else {
    output_.send_own(packet, from->vrf, now);
  }
  return {};
}

// A later fragment does not show what it is a part of.
bool Punt::follows_its_first_fragment(const IpPacket& ip, PortId port) {
  const NextLayer next = ip.next_layer();
  if (!next.is_fragment) return true;
  const uint64_t datagram = ip.destination().hash() + next.fragment_id;
  auto& passed = ports_[port].first_fragments;
  if (next.is_later_fragment) return std::ranges::find(passed, datagram) != passed.end();
  std::shift_right(passed.begin(), passed.end(), 1);
  passed.front() = datagram;
  return true;
}

}  // namespace warpseal
