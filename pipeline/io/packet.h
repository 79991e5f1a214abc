// Packets as the lanes hold them: one mbuf, whose data begins with the Ethernet header.
#pragma once

#include <rte_mbuf.h>

#include <span>

#include "pipeline/net/ethernet.h"
#include "pipeline/net/ip.h"

namespace warpseal {

using Burst = std::span<rte_mbuf*>;

inline Bytes frame_of(const rte_mbuf* packet) {
  return {static_cast<uint8_t*>(packet->buf_addr) + packet->data_off, packet->data_len};
}

// `frame` lies within the packet's buffer.
inline void set_frame(rte_mbuf* packet, Bytes frame) {
  packet->data_off = static_cast<uint16_t>(frame.data() - static_cast<uint8_t*>(packet->buf_addr));
  packet->data_len = static_cast<uint16_t>(frame.size());
  packet->pkt_len = static_cast<uint32_t>(frame.size());
}

// Makes the frame end with `ip` and begin with room for an Ethernet header just before it.
inline void set_ip(rte_mbuf* packet, Bytes ip) {
  set_frame(packet, {ip.data() - ethernet::kHeaderBytes, ethernet::kHeaderBytes + ip.size()});
}

// For a packet that has been through set_ip().
inline IpPacket ip_of(const rte_mbuf* packet) {
  return IpPacket(frame_of(packet).subspan(ethernet::kHeaderBytes));
}

}  // namespace warpseal
