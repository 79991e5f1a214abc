#pragma once

#include "config/config.h"

namespace warpseal {

// How much of a Linux interface's MTU the port's VLAN tags take. Linux allows one 802.1Q tag beyond
// the MTU, if that tag comes first.
inline uint16_t tag_bytes_of(const PortConfig& port) {
  size_t tags = 0;
  for (const Link& link : port.links) {
    if (link.vlan.outer == 0) continue;
    tags = std::max<size_t>(tags, link.outer_tag_type == ethernet::kTypeVlan ? 1 : 2);
  }
  return static_cast<uint16_t>(tags * ethernet::kTagBytes);
}

}  // namespace warpseal
