#include "pipeline/lane/egress.h"

#include "pipeline/net/fragments.h"

namespace warpseal {
namespace {

// Of the longest packet with the longest header, at the least MTU.
constexpr size_t kMaxFragments = PacketPool::kLargeFrameRoom / (limits::kMinMtu - 64) + 1;

uint64_t source_and_type_for(const Mac& own) {
  std::array<uint8_t, ethernet::kHeaderBytes> header{};
  ethernet::write_header(header, {}, own, ethernet::kTypeIpv4);
  return load_native<uint64_t>(&header[sizeof(Mac)]);
}

}  // namespace

Egress::Egress(const Interface& interface, Side side, size_t lane, size_t in_flight,
               const PacketPool& pool, Stats& stats)
    : interface_(&interface),
      side_(side),
      source_and_type_(source_and_type_for(interface.port.mac())),
      pool_(pool),
      stats_(stats),
      transmitter_(interface.port, side, lane,
                   limits::kBacklogPause + in_flight * kMaxFragments + limits::kHeldPackets, stats),
      neighbours_(interface, side, pool, transmitter_, stats) {}

void Egress::send(rte_mbuf* packet, size_t mtu, uint32_t fragment_id, Instant now) {
  const IpPacket ip = ip_of(packet);
  // DF is set on a long one only if the MTU fell while the engine had it.
  if (ip.size() > mtu && (ip.is_ipv6() || ip.may_be_fragmented())) {
    return send_fragments(packet, mtu, fragment_id, now);
  }
  const Address destination = ip.destination();
  route(pool_.spare_large(packet), destination, now);
}

void Egress::send_fragments(rte_mbuf* packet, size_t mtu, uint32_t id, Instant now) {
  const Address destination = ip_of(packet).destination();
  const Fragments fragments(ip_of(packet), mtu, id);
  std::array<rte_mbuf*, kMaxFragments> room;
  const Burst parts = Burst(room).first(fragments.count());
  for (size_t i = 1; i < parts.size(); ++i) {
    parts[i] = pool_.allocate_ip(fragments.length(i));
    if (parts[i] == nullptr) {
      rte_pktmbuf_free_bulk(&parts[1], i - 1);
      return stats_.drop(packet, opposite(side_), Drop::kNoBuffer);
    }
    fragments.write(i, ip_of(parts[i]).bytes());
  }
  set_ip(packet, fragments.make_first());
  parts[0] = pool_.spare_large(packet);
  stats_.sides[side_].generated.add(parts.size() - 1);
  for (rte_mbuf* part : parts) route(part, destination, now);
}

const Neighbours::Known* Egress::route(rte_mbuf* packet, const Address& destination, Instant now) {
  Recent& recent = recent_[destination.hash() >> 56];
  if (recent.neighbour != nullptr && recent.destination == destination) {
    neighbours_.transmit(packet, *recent.neighbour);
    return recent.neighbour;
  }
  const auto neighbour = interface_->routes.next_hop(destination);
  if (!neighbour || !destination.is_unicast()) {
    stats_.drop(packet, opposite(side_), Drop::kNoRoute);
    return nullptr;
  }
  recent = {destination, neighbours_.send(packet, *neighbour, now)};
  return recent.neighbour;
}

void Egress::route_ipv4(rte_mbuf* packet, Ipv4 destination, Instant now) {
  const Neighbours::Known* neighbour = route(packet, destination, now);
  if (neighbour != nullptr && !neighbour->link->vlan.is_tagged()) {
    untagged_for(destination) = {destination, &neighbour->mac};
  }
}

void Egress::forget_routes() {
  for (Untagged& recent : untagged_) recent.mac = nullptr;
  for (Recent& recent : recent_) recent.neighbour = nullptr;
}

void Egress::tick(Instant now) {
  forget_routes();
  neighbours_.tick(now);
}

void Egress::use(const Interface& interface) {
  interface_ = &interface;
  forget_routes();
  neighbours_.use(interface);
}

}  // namespace warpseal
