// One launch a batch, one warp a packet.
#include <algorithm>

#include "gpu/gcm_kernel.h"
#include "gpu/gcm_packet.h"

namespace warpseal::gpu {
namespace {

constexpr uint32_t kMostWarps = 8;
constexpr uint32_t kTableBytes = kBankedTableWords * sizeof(uint32_t);
// What sm_89, the smallest of our targets, gives a block, less the kernel's static part.
constexpr uint32_t kMostSharedBytes = 98 * 1024;
static_assert(kTableBytes + stage_bytes_for(kMostJobBytes) <= kMostSharedBytes);

__device__ const aes::Table kAesTable = aes::make_table();

struct DeviceWarp {
  uint32_t lane;
  LinkGate* gate;

  template <class Step>
  __device__ __forceinline__ void each_reading(uint32_t lines, const Step& step) const {
    read_through(*gate, lines, lane, step);
  }

  template <class Step>
  __device__ __forceinline__ void each(const Step& step) const {
    step(lane);
    __syncwarp();
  }

  template <class Step>
  __device__ __forceinline__ Block xor_all(const Step& step) const {
    Block block = step(lane);
    __syncwarp();
    WARPSEAL_UNROLL
    for (unsigned i = 0; i < 4; ++i) block[i] = __reduce_xor_sync(~0U, block[i]);
    return block;
  }
};

__device__ void fill_banked_table(Block* table) {
  constexpr uint32_t kBlocksPerEntry = kWarpLanes / 4;
  for (uint32_t i = threadIdx.x; i < kBankedTableWords / 4; i += blockDim.x) {
    const uint32_t entry = kAesTable[i / kBlocksPerEntry];
    table[i] = {entry, entry, entry, entry};
  }
}

// The last block to end tells the host, which then needs no CUDA call to learn of it.
__device__ void report_block_done(const BatchLaunch& batch) {
  __threadfence();
  if (atomicInc(batch.blocks_done, gridDim.x - 1) == gridDim.x - 1) {
    __threadfence_system();
    *static_cast<volatile uint32_t*>(batch.finished) = batch.ticket;
  }
}

__global__ void __launch_bounds__(kMostWarps* kWarpLanes, 2) gcm_kernel(const BatchLaunch batch) {
  extern __shared__ Block shared[];  // the table, then one stage for each warp
  __shared__ Job jobs[kMostWarps];
  __shared__ JobResult results[kMostWarps];

  const uint32_t warps = blockDim.x / kWarpLanes;
  const uint32_t first = blockIdx.x * warps;
  const uint32_t count = min(warps, batch.count - first);

  // A block's jobs cross the link in one read, which the table's set-up hides; likewise its results
  // in one write.
  const bool fetches_job = threadIdx.x < count * sizeof(Job) / kBlockBytes;
  Block job_part{};
  if (fetches_job) job_part = reinterpret_cast<const Block*>(batch.jobs + first)[threadIdx.x];
  fill_banked_table(shared);
  if (fetches_job) reinterpret_cast<Block*>(jobs)[threadIdx.x] = job_part;
  __syncthreads();

  if (const uint32_t index = threadIdx.x / kWarpLanes; index < count) {
    const DeviceWarp warp{threadIdx.x % kWarpLanes, batch.gate};
    const Job job = jobs[index];
    Block* stage =
        shared + (kTableBytes + index * stage_bytes_for(batch.longest_job)) / kBlockBytes;
    const JobResult result = run_gcm_job(warp, batch.keys[static_cast<uint32_t>(job.key)], job,
                                         reinterpret_cast<const uint32_t*>(shared), stage);
    if (warp.lane == 0) results[index] = result;
  }
  __syncthreads();
  if (threadIdx.x < count) batch.results[first + threadIdx.x] = results[threadIdx.x];
  __syncwarp();
  if (threadIdx.x == 0) report_block_done(batch);
}

}  // namespace

cudaError_t prepare_gcm_kernel() {
  return cudaFuncSetAttribute(gcm_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              kMostSharedBytes);
}

cudaError_t launch_gcm_kernel(const BatchLaunch& batch, cudaStream_t stream) {
  const uint32_t stage_bytes = stage_bytes_for(batch.longest_job);
  const uint32_t warps = std::min(kMostWarps, (kMostSharedBytes - kTableBytes) / stage_bytes);
  gcm_kernel<<<(batch.count + warps - 1) / warps, warps * kWarpLanes,
               kTableBytes + warps * stage_bytes, stream>>>(batch);
  return cudaGetLastError();
}

}  // namespace warpseal::gpu
