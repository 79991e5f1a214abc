// Packets of the gateway's own that are meant for a tunnel. They are handed to the plain side's
// input, from the port's own MAC address, and leave it encrypted or not at all.
#pragma once

#include "pipeline/io/vlan.h"
#include "pipeline/lane/context.h"

namespace warpseal::own_packets {

// For an IP packet that has been counted as generated.
inline void hand_to_tunnel(LaneContext& context, rte_mbuf* packet) {
  const Interface& plain = context.interface(Side::kPlain);
  ethernet::write_header(frame_of(packet), plain.port.mac(), plain.port.mac(),
                         ethernet::type_of_ip(ip_of(packet).is_ipv6()));
  set_vlan(packet, plain.links.front().vlan);
  context.handoff.plain.pass(packet, context.lane);
}

inline bool is_for_tunnel(const rte_mbuf* packet) {
  const Bytes frame = frame_of(packet);
  return ethernet::source(frame) == ethernet::destination(frame);
}

}  // namespace warpseal::own_packets
