// Limits the reads that the whole GPU has outstanding on the link.
//
// Reads and writes of host memory share the GPU's queues. When thousands of warps read at once,
// finished packets wait behind those reads, and the link's two directions take turns. With just
// enough reads to keep one direction busy, both run together.
#pragma once

#include <cstdint>

namespace warpseal::gpu {

// In device memory, zeroed, and shared by all launches. Both count lines, and wrap.
struct LinkGate {
  alignas(256) uint32_t requested;
  alignas(256) uint32_t arrived;
};

#ifdef __CUDACC__
// A whole warp calls it. Warps read in the order in which they asked.
template <class Read>
__device__ __forceinline__ void read_through(LinkGate& gate, uint32_t lines, uint32_t lane,
                                             const Read& read) {
  constexpr int kWindowLines = 2304;  // PCIe 5 x16 is within 3% of its best from 1,536 to 3,840
  constexpr int kMostPolls = 1000;    // only speed depends on the order, so then it goes ahead
  if (lane == 0) {
    const uint32_t place = atomicAdd(&gate.requested, lines);
    for (int polls = 0; polls < kMostPolls; ++polls) {
      const uint32_t arrived = *static_cast<volatile uint32_t*>(&gate.arrived);
      const int excess = static_cast<int>(place - arrived) - kWindowLines;
      if (excess < 0) break;
      __nanosleep(min(excess, 20000));  // a line takes over 2 ns, so this never oversleeps
    }
  }
  __syncwarp();
  read(lane);
  __syncwarp();
  if (lane == 0) atomicAdd(&gate.arrived, lines);
}
#endif

}  // namespace warpseal::gpu
