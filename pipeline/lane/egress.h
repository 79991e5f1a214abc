#pragma once

#include "common/inlining.h"
#include "pipeline/lane/neighbours.h"

namespace warpseal {

// One lane's way out through one port: fragments, route, neighbour, transmit queue. Packets come
// with room for an Ethernet header, which it writes.
class Egress {
 public:
  // `in_flight` is the most packets that can come out of the scheduler at once.
  Egress(const Interface& interface, Side side, size_t lane, size_t in_flight,
         const PacketPool& pool, Stats& stats);

  // For a packet that fits, and whose IPv4 header is at `ip`. It seldom needs the mbuf.
  WARPSEAL_HOT void send_ipv4(rte_mbuf* packet, uint8_t* ip, Ipv4 destination, const Instant& now) {
    const Untagged& recent = untagged_for(destination);
    if (recent.mac == nullptr || recent.destination != destination) [[unlikely]] {
      return route_ipv4(packet, destination, now);
    }
    uint8_t* frame = ip - ethernet::kHeaderBytes;
    store_native(frame, *recent.mac);
    store_native(frame + sizeof(Mac), source_and_type_);
    transmitter_.send(packet);
  }

  // In fragments if it is longer than `mtu`. `fragment_id` is for IPv6.
  void send(rte_mbuf* packet, size_t mtu, uint32_t fragment_id, Instant now);
  void tick(Instant now);
  // It has the same port and VLANs. The old one may then end.
  void use(const Interface& interface);

  Neighbours& neighbours() { return neighbours_; }
  Transmitter& transmitter() { return transmitter_; }
  const Transmitter& transmitter() const { return transmitter_; }

 private:
  // Answers of route(), good until the next tick: only a tick or use() removes neighbours.
  struct Recent {
    Address destination;
    const Neighbours::Known* neighbour = nullptr;
  };
  struct Untagged {
    Ipv4 destination;
    const Mac* mac = nullptr;
  };

  Untagged& untagged_for(Ipv4 destination) {
    return untagged_[destination.bits * 0x9e3779b1U >> 24];
  }
  void forget_routes();
  const Neighbours::Known* route(rte_mbuf* packet, const Address& destination, Instant now);
  void route_ipv4(rte_mbuf* packet, Ipv4 destination, Instant now);
  void send_fragments(rte_mbuf* packet, size_t mtu, uint32_t id, Instant now);

  const Interface* interface_;
  Side side_;
  uint64_t source_and_type_;  // the end of an Ethernet header
  const PacketPool& pool_;
  Stats& stats_;
  Transmitter transmitter_;
  Neighbours neighbours_;
  std::array<Untagged, 256> untagged_{};
  std::array<Recent, 256> recent_{};
};

}  // namespace warpseal
