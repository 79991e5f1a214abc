#include "tools/bench/rewrite_kernel.h"

namespace warpseal::bench {
namespace {

constexpr uint32_t kLanes = 32;
constexpr uint32_t kWarps = 8;
constexpr uint32_t kHostLineBytes = 64;

__global__ void rewrite_kernel(const RewriteLaunch launch) {
  const uint32_t packet = blockIdx.x * kWarps + threadIdx.x / kLanes;
  if (packet >= launch.count) return;
  auto* data = reinterpret_cast<uint4*>(launch.buffers + size_t{packet} * launch.stride);
  const uint32_t lines = (launch.sizes[packet] + kHostLineBytes - 1) / kHostLineBytes;
  for (uint32_t i = threadIdx.x % kLanes; i < lines * (kHostLineBytes / sizeof(uint4));
       i += kLanes) {
    uint4 value = data[i];
    value.x = ~value.x;  // or the compiler would drop the store
    data[i] = value;
  }
}

}  // namespace

cudaError_t launch_rewrite_kernel(const RewriteLaunch& launch, cudaStream_t stream) {
  rewrite_kernel<<<(launch.count + kWarps - 1) / kWarps, kWarps * kLanes, 0, stream>>>(launch);
  return cudaGetLastError();
}

}  // namespace warpseal::bench
