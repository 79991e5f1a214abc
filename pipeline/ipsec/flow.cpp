#include "pipeline/ipsec/flow.h"

#include "pipeline/net/icmp.h"

namespace warpseal {

Flow Flow::of(const IpPacket& ip, Direction direction) {
  const NextLayer next = ip.next_layer();
  Flow flow{ip.source(), ip.destination(), 0, 0, next.protocol, Shown::kPorts, direction};
  const bool has_ports = protocol::has_ports(next.protocol);
  if (ip.is_ipv6() && protocol::is_extension(next.protocol)) {
    flow.shown = Shown::kAddresses;
  } else if (has_ports && next.starts(next.protocol, 4)) {
    flow.local_port = load_be16(next.bytes.data());
    flow.remote_port = load_be16(&next.bytes[2]);
  } else if (protocol::is_icmp(next.protocol) && next.starts(next.protocol, 2)) {
    flow.local_port = flow.remote_port = load_be16(next.bytes.data());  // the type and code
  } else if (has_ports || protocol::is_icmp(next.protocol)) {
    flow.shown = Shown::kProtocol;
  }
  if (direction == Direction::kInbound) {
    std::swap(flow.local, flow.remote);
    std::swap(flow.local_port, flow.remote_port);
  }
  return flow;
}

std::optional<Flow> Flow::quoted_in(const IpPacket& ip, Direction direction) {
  const auto offender = icmp::offender_in(ip);
  return offender ? std::optional(of(*offender, reverse(direction))) : std::nullopt;
}

void FlowMask::add(const Prefix& local, const Prefix& remote) {
  uint8_t& near = local_bits[local.address.is_ipv6 ? 1 : 0];
  uint8_t& far = remote_bits[remote.address.is_ipv6 ? 1 : 0];
  near = std::max(near, local.length);
  far = std::max(far, remote.length);
}

void FlowMask::add(const FlowMask& other) {
  for (size_t version = 0; version < local_bits.size(); ++version) {
    local_bits[version] = std::max(local_bits[version], other.local_bits[version]);
    remote_bits[version] = std::max(remote_bits[version], other.remote_bits[version]);
  }
  has_transport |= other.has_transport;
}

Flow FragmentTracker::flow_of(const IpPacket& ip, Direction direction, Instant now, VrfId vrf) {
  const NextLayer next = ip.next_layer();
  Flow flow = Flow::of(ip, direction);
  flow.vrf = vrf;
  const bool first_shows_more =
      ip.is_ipv6() || protocol::has_ports(next.protocol) || protocol::is_icmp(next.protocol);
  if (!next.is_fragment || !first_shows_more) return flow;
  const uint64_t mixed = flow.local.hash() + std::rotl(flow.remote.hash(), 32) + next.fragment_id +
                         static_cast<uint64_t>(direction) + 2 * index_of(vrf);
  // Each source has a small part of the table, so that it cannot push out all the others.
  const size_t place =
      (ip.source().hash() >> 40) + (mixed * 0x9e3779b97f4a7c15 >> 40) % limits::kTrackedPerSource;
  Datagram& first = first_fragments_[place % first_fragments_.size()];
  if (!next.is_later_fragment) {
    first = {flow, next.fragment_id, now + limits::kReassemblyTime};
    return flow;
  }
  const bool belongs = now < first.expires && first.id == next.fragment_id &&
                       first.flow.direction == direction && first.flow.vrf == vrf &&
                       first.flow.local == flow.local && first.flow.remote == flow.remote &&
                       (ip.is_ipv6() || first.flow.protocol == flow.protocol);
  return belongs ? first.flow : flow;
}

}  // namespace warpseal
