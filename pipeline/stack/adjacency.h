#pragma once

#include "pipeline/stack/topology.h"

namespace warpseal {

// The ready link header for one neighbour, with its VLAN tags.
struct Adjacency {
  Adjacency() = default;
  Adjacency(const Interface& from, const Mac& to) : port(from.port), mtu(from.mtu) {
    const Vlan vlan = from.link.vlan;
    header_bytes += (vlan.inner != 0 ? 4 : 0) + (vlan.outer != 0 ? 4 : 0);
    uint8_t* start = header.data() + header.size() - header_bytes;
    store_native(start, to);
    store_native(start + sizeof to, from.mac);
    if (vlan.outer != 0) store_be32(&header[14], from.link.outer_tag_type << 16 | vlan.outer);
    if (vlan.inner != 0) store_be32(&header[18], ethernet::kTypeVlan << 16 | vlan.inner);
  }

  Mac mac() const { return load_native<Mac>(header.data() + header.size() - header_bytes); }

  // Makes the mbuf a frame around the payload. It overwrites up to 24 bytes before that.
  WARPSEAL_HOT void write(rte_mbuf* packet, Bytes payload, uint16_t ether_type) {
    is_used = true;
    const size_t bytes = header_bytes;
    // Before IPv6's outer header, these 8 bytes would reach into one more cache line.
    if (!often(bytes <= 16)) std::memcpy(payload.data() - 24, header.data(), 8);
    std::memcpy(payload.data() - 16, header.data() + 8, 16);
    store_be16(payload.data() - 2, ether_type);
    set_frame(packet, {payload.data() - bytes, bytes + payload.size()});
  }

  std::array<uint8_t, 24> header{};  // at its end, so that fixed copies suit every length
  uint8_t header_bytes = ethernet::kHeaderBytes;
  bool is_used = false;  // since the neighbour last answered
  PortId port = 0;
  uint16_t mtu = 0;
};

}  // namespace warpseal
