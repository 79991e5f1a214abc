#include "pipeline/lane/egress.h"

namespace warpseal {

Egress::Egress(const Interface& interface, Side side, size_t lane, size_t in_flight,
               const PacketPool& pool, Ledger& ledger)
    : interface_(interface),
      side_(side),
      own_mac_(interface.port.mac()),
      ledger_(ledger),
      transmitter_(interface.port, side, lane,
                   limits::kBacklogPause + in_flight + limits::kHeldPackets, ledger),
      neighbours_(interface, side, pool, transmitter_, ledger) {}

void Egress::route(rte_mbuf* packet, Ipv4 destination, Instant now) {
  const auto neighbour = interface_.routes.next_hop(destination);
  if (!neighbour || !destination.is_unicast()) {
    return ledger_.drop(packet, opposite(side_), Drop::kNoRoute);
  }
  recent_destination_ = destination;
  recent_mac_ = neighbours_.send(packet, *neighbour, now);
}

void Egress::tick(Instant now) {
  recent_mac_ = nullptr;
  neighbours_.tick(now);
}

}  // namespace warpseal
