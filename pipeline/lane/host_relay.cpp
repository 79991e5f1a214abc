#include "pipeline/lane/host_relay.h"

#include "pipeline/lane/own_packets.h"
#include "pipeline/net/udp.h"

namespace warpseal {
namespace {

constexpr Mac kGatewayAsLinuxSeesIt{2, 0, 0, 0, 0, 1};

}  // namespace

HostRelay::HostRelay(LaneContext& context) : context_(context) {
  for (const Side side : kSides) {
    if (context.fabric.hosts[side] == nullptr) continue;
    const unsigned rate = context.fabric.hosts[side]->packets_per_second;
    // The bursts of all kinds together fit the queue.
    const unsigned burst = std::min<unsigned>(rate, limits::kHostQueuePackets / 8);
    limits_[side].assign(2 * kHostTrafficKinds, RateLimit(rate, burst));
  }
}

bool HostRelay::is_nat_port(const IpPacket& ip, size_t port_offset) const {
  const NextLayer next = ip.next_layer();
  return next.starts(protocol::kUdp, udp::kHeaderBytes) &&
         context_.tunnels().listens_on(load_be16(&next.bytes[port_offset]));
}

bool HostRelay::is_within_rate(Side port, bool to_host, HostTraffic kind) {
  return limits_[port][2 * static_cast<size_t>(kind) + (to_host ? 1 : 0)].take(context_.now);
}

bool HostRelay::offer(rte_mbuf* packet, Side port, Side arrived_on) {
  const HostQueues* queues = context_.fabric.hosts[port];
  if (queues == nullptr) return false;
  const IpPacket ip = ip_of(packet);
  const auto kind = traffic_to_host(ip, port == Side::kCipher && is_nat_port(ip, 2));
  if (!kind) return false;
  const Mac to = group_mac_of(ip.destination()).value_or(context_.interface(port).port.mac());
  ethernet::write_header(frame_of(packet), to, kGatewayAsLinuxSeesIt,
                         ethernet::type_of_ip(ip.is_ipv6()));
  // Once it is in the queue it is not ours to look at, so a trace needs a second reference.
  rte_mbuf_refcnt_update(packet, 1);
  if (is_within_rate(port, true, *kind) && queues->to_host.put(packet)) {
    context_.stats.count_local(packet, arrived_on, TraceRecord::kToHost);
  } else {
    context_.stats.drop(packet, arrived_on, Drop::kHostRate);
  }
  rte_pktmbuf_free(packet);
  return true;
}

void HostRelay::tick() {
  for (const Side side : kSides) {
    const HostQueues* queues = context_.fabric.hosts[side];
    if (queues == nullptr || context_.lane != 0) continue;
    for (size_t i = 0; i < limits::kBacklogPause; ++i) {
      rte_mbuf* packet = queues->from_host.take();
      if (packet == nullptr) break;
      context_.stats.sides[side].generated.add();
      send(packet, side);
    }
  }
}

void HostRelay::send(rte_mbuf* packet, Side port) {
  const auto drop = [&](Drop reason) { context_.stats.drop(packet, port, reason); };
  const Bytes frame = frame_of(packet);
  const uint16_t type = frame.size() < ethernet::kHeaderBytes ? 0 : ethernet::type(frame);
  if (type != ethernet::kTypeIpv4 && type != ethernet::kTypeIpv6) return drop(Drop::kHostRefused);
  const auto ip =
      IpPacket::parse(frame.subspan(ethernet::kHeaderBytes), type == ethernet::kTypeIpv6);
  if (!ip) return drop(Drop::kMalformed);
  set_ip(packet, ip->bytes());

  const Interface& interface = context_.interface(port);
  const auto link = std::ranges::find_if(
      interface.links, [&](const Link& candidate) { return candidate.owns(ip->source()); });
  const auto kind = traffic_from_host(*ip, port == Side::kCipher && is_nat_port(*ip, 0));
  if (link == interface.links.end() || !kind) return drop(Drop::kHostRefused);
  const bool is_protected = ip->destination().is_unicast() && belongs_in_tunnel(*ip, port);
  if (is_protected && port == Side::kCipher && kind != HostTraffic::kIke)
    return drop(Drop::kHostRefused);
  // Last, since it lets the rest of the datagram follow.
  if (!follows_its_first(*ip, port)) return drop(Drop::kHostRefused);
  if (!is_within_rate(port, false, *kind)) return drop(Drop::kHostRate);

  Egress& egress = context_.egress[port];
  if (const auto group = group_mac_of(ip->destination())) {
    egress.neighbours().transmit(packet, {*group, &*link});
  } else if (ip->destination().is_link_local()) {
    const auto index = static_cast<LinkIndex>(link - interface.links.begin());
    egress.neighbours().send(packet, {ip->destination(), index}, context_.now);
  } else if (is_protected && port == Side::kPlain) {
    own_packets::hand_to_tunnel(context_, packet);
  } else {
    egress.send(packet, interface.port.mtu(), context_.own_fragment_id(), context_.now);
  }
}

// A later fragment does not show what it is a part of.
bool HostRelay::follows_its_first(const IpPacket& ip, Side port) {
  const NextLayer next = ip.next_layer();
  if (!next.is_fragment) return true;
  const uint64_t datagram = ip.destination().hash() + next.fragment_id;
  auto& passed = first_fragments_[port];
  if (next.is_later_fragment) return std::ranges::find(passed, datagram) != passed.end();
  std::shift_right(passed.begin(), passed.end(), 1);
  passed.front() = datagram;
  return true;
}

// A tunnel to everywhere also matches what is meant for the port's own networks.
bool HostRelay::belongs_in_tunnel(const IpPacket& ip, Side port) {
  const Decision decision = context_.classifier.decide(ip, Side::kPlain, context_.now);
  if (decision.action != Action::kProtect) return false;
  const Address to = ip.destination();
  const auto is_near = [&](const Prefix& subnet) {
    return subnet.length != 0 && subnet.contains(to);
  };
  const auto reaches = [&](const Link& link) { return link.reaches(to); };
  return (port == Side::kCipher ||
          std::ranges::none_of(decision.tunnel->spec.local_subnets, is_near)) &&
         std::ranges::none_of(context_.interface(port).links, reaches);
}

}  // namespace warpseal
