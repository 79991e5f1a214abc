#pragma once

#include "pipeline/lane/neighbours.h"

namespace warpseal {

// One lane's way out through one port: route, neighbour, transmit queue.
class Egress {
 public:
  // `in_flight` is the most packets that can come out of the scheduler at once.
  Egress(const Interface& interface, Side side, size_t lane, size_t in_flight,
         const PacketPool& pool, Ledger& ledger);

  // Routes an IP packet and writes its Ethernet header.
  void send_ip(rte_mbuf* packet, Ipv4 destination, Instant now) {
    if (recent_mac_ == nullptr || destination != recent_destination_) {
      return route(packet, destination, now);
    }
    ethernet::write_header(frame_of(packet), *recent_mac_, own_mac_, ethernet::kTypeIpv4);
    transmitter_.send(packet);
  }

  void tick(Instant now);

  Neighbours& neighbours() { return neighbours_; }
  Transmitter& transmitter() { return transmitter_; }
  const Transmitter& transmitter() const { return transmitter_; }

 private:
  void route(rte_mbuf* packet, Ipv4 destination, Instant now);

  const Interface& interface_;
  Side side_;
  Mac own_mac_;
  Ledger& ledger_;
  Transmitter transmitter_;
  Neighbours neighbours_;
  // The last answer, good until the next tick: only a tick removes neighbours.
  Ipv4 recent_destination_;
  const Mac* recent_mac_ = nullptr;
};

}  // namespace warpseal
