// How many descriptors a NIC's receive queue gets.
#pragma once

#include <rte_ethdev.h>

#include <algorithm>
#include <bit>

#include "common/limits.h"

namespace warpseal {

// From a device's `speed_capa`; 0 if that names no speed.
inline uint32_t top_speed_mbps(uint32_t capabilities) {
  constexpr std::array<uint32_t, 11> kSpeeds{400'000, 200'000, 100'000, 56'000, 50'000, 40'000,
                                             25'000,  20'000,  10'000,  5'000,  2'500};
  for (const uint32_t mbps : kSpeeds) {
    if ((rte_eth_speed_bitflag(mbps, RTE_ETH_LINK_FULL_DUPLEX) & capabilities) != 0) return mbps;
  }
  return (capabilities & RTE_ETH_LINK_SPEED_1G) != 0 ? 1'000 : 0;
}

// Enough for the shortest frames to arrive at full speed during limits::kCoreStall. Each queue gets
// that many, since one SA's ESP fills a single queue. Vector drivers need a power of two.
inline uint16_t default_descriptors(uint32_t link_mbps, uint16_t device_max) {
  constexpr uint64_t kBitsOnWire = uint64_t{8} * (RTE_ETHER_MIN_LEN + 20);
  const uint64_t frames = uint64_t{link_mbps} * limits::kCoreStall.count() / kBitsOnWire;
  const uint64_t wanted =
      std::clamp<uint64_t>(std::bit_ceil(frames), limits::kDescriptors, limits::kMaxDescriptors);
  return static_cast<uint16_t>(std::min<uint64_t>(wanted, std::bit_floor(device_max)));
}

}  // namespace warpseal
