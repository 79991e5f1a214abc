#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

namespace warpseal::bench {

// How fast bytes can go to the GPU and back with no cipher at all, in Gbps each way.
struct LinkCeiling {
  double copies;    // the copy engines, both directions at once
  double in_place;  // a kernel that reads each packet and writes it back

  double best() const { return std::max(copies, in_place); }
};

// Nothing without a GPU. `sizes` are the packets' lengths, used in turn.
std::optional<LinkCeiling> measure_link_ceiling(std::span<const uint16_t> sizes);

// The ceiling's packets fit in the CPU's cache. This is `in_place` for about `bytes` of buffers.
std::optional<double> measure_link_from_memory(std::span<const uint16_t> sizes, size_t bytes);

}  // namespace warpseal::bench
