// VLAN tags (IEEE 802.1Q and 802.1ad). Some drivers move them from the frame to the mbuf.
#pragma once

#include "pipeline/io/packet.h"

namespace warpseal {

inline Vlan vlan_of(const rte_mbuf* packet) {
  const auto id = [&](uint64_t flag, uint16_t tag) -> uint16_t {
    return (packet->ol_flags & flag) != 0 ? tag & Vlan::kIdMask : 0;
  };
  const uint16_t outer = id(RTE_MBUF_F_RX_QINQ_STRIPPED, packet->vlan_tci_outer);
  const uint16_t inner = id(RTE_MBUF_F_RX_VLAN_STRIPPED, packet->vlan_tci);
  return inner != 0 ? Vlan{outer, inner} : Vlan{0, outer};
}

// Whether or not the driver has taken the tag off; 0 without one.
inline uint16_t first_vlan_id_of(const rte_mbuf* packet) {
  if (const Vlan vlan = vlan_of(packet); vlan.is_tagged()) return vlan.first_id();
  const Bytes frame = frame_of(packet);
  if (!ethernet::begins_with_tag(frame)) return 0;
  return load_be16(&frame[ethernet::kHeaderBytes]) & Vlan::kIdMask;
}

inline void set_vlan(rte_mbuf* packet, Vlan vlan) {
  constexpr uint64_t kStripped = RTE_MBUF_F_RX_VLAN_STRIPPED | RTE_MBUF_F_RX_QINQ_STRIPPED;
  packet->ol_flags = (packet->ol_flags & ~kStripped) | (vlan.is_tagged() ? kStripped : 0);
  packet->vlan_tci = vlan.inner;
  packet->vlan_tci_outer = vlan.outer;
}

// Moves up to two tags from the frame to the mbuf. One with ID 0 carries only a priority.
inline void strip_tags(rte_mbuf* packet) {
  Vlan vlan = vlan_of(packet);
  Bytes frame = frame_of(packet);
  for (int i = 0; i < 2 && vlan.outer == 0 && ethernet::begins_with_tag(frame); ++i) {
    const uint16_t id = load_be16(&frame[ethernet::kHeaderBytes]) & Vlan::kIdMask;
    if (id != 0) vlan = {vlan.inner, id};
    std::memmove(&frame[ethernet::kTagBytes], frame.data(), 2 * sizeof(Mac));
    frame = frame.subspan(ethernet::kTagBytes);
  }
  set_frame(packet, frame);
  set_vlan(packet, vlan);
}

// In front of any that the frame has.
inline void push_tag(rte_mbuf* packet, uint16_t type, uint16_t tag) {
  const Bytes frame = frame_of(packet);
  uint8_t* start = frame.data() - ethernet::kTagBytes;
  std::memmove(start, frame.data(), 2 * sizeof(Mac));
  store_be32(start + 2 * sizeof(Mac), uint32_t{type} << 16 | tag);
  set_frame(packet, {start, frame.size() + ethernet::kTagBytes});
}

// Undoes a driver's stripping. It has forgotten the tags' types, so they get the usual ones.
inline void restore_tags(rte_mbuf* packet) {
  if ((packet->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) == 0) return;
  push_tag(packet, ethernet::kTypeVlan, packet->vlan_tci);
  if ((packet->ol_flags & RTE_MBUF_F_RX_QINQ_STRIPPED) != 0) {
    push_tag(packet, ethernet::kTypeQinq, packet->vlan_tci_outer);
  }
  set_vlan(packet, {});
}

}  // namespace warpseal
