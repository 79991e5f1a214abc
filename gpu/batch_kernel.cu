// One launch a batch, one block a tile.
#include "gpu/batch_kernel.h"
#include "gpu/run_tile.h"

namespace warpseal::gpu {
namespace {

// In global memory: constant memory would serialise a warp's different addresses.
constexpr Tables kHostTables;
__device__ const Tables kTables = kHostTables;

struct DeviceWarp {
  uint32_t lane;
  LinkGate* gate;

  template <class Step>
  __device__ __forceinline__ void each(const Step& step) const {
    step(lane);
    __syncwarp();
  }

  template <class Step>
  __device__ __forceinline__ void each_reading(uint32_t lines, const Step& step) const {
    read_through(*gate, lines, lane, step);
  }

  template <class First, class Second>
  __device__ __forceinline__ void each_then(const First& first, const Second& second) const {
    const auto value = first(lane);
    __syncwarp();
    second(lane, value);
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

  template <class Step>
  __device__ __forceinline__ auto add_all(const Step& step) const {
    auto words = step(lane);
    __syncwarp();
    WARPSEAL_UNROLL
    for (uint32_t& word : words) word = __reduce_add_sync(~0U, word);
    return words;
  }
};

struct DeviceTeam {
  LinkGate* gate;

  template <class Step>
  __device__ __forceinline__ void each_thread(const Step& step) const {
    step(threadIdx.x);
    __syncthreads();
  }

  template <class Step>
  __device__ __forceinline__ void each_warp(uint32_t count, const Step& step) const {
    WARPSEAL_KEEP_LOOP
    for (uint32_t job = threadIdx.x / kWarpLanes; job < count; job += kTileWarps) {
      step(DeviceWarp{threadIdx.x % kWarpLanes, gate}, job);
    }
    __syncthreads();
  }
};

// The last block to end tells the host, which then needs no CUDA call to learn of it.
__device__ void report_block_done(const BatchLaunch& batch) {
  __threadfence();
  if (atomicInc(batch.blocks_done, gridDim.x - 1) == gridDim.x - 1) {
    __threadfence_system();
    *static_cast<volatile uint32_t*>(batch.finished) = batch.ticket;
  }
}

__global__ void __launch_bounds__(kTileThreads, 2) batch_kernel(const BatchLaunch batch) {
  extern __shared__ Block shared[];
  __shared__ Job jobs[kMostTileJobs];
  __shared__ JobResult results[kMostTileJobs];
  __shared__ uint16_t numbers[kMostTileJobs];

  const TileJobs own = batch.plan.jobs_of(blockIdx.x);
  const Tile tile{own.routine, own.count,
                  jobs,        results,
                  batch.keys,  batch.pilsung_sboxes,
                  shared,      stage_bytes_for(batch.plan.longest_job)};

  // A tile's jobs cross the link in one read, which the table's set-up hides; likewise its results
  // in one write.
  constexpr uint32_t kParts = sizeof(Job) / kBlockBytes;
  const uint32_t job = threadIdx.x / kParts;
  uint32_t number = 0;
  Block part{};
  if (job < own.count) {
    number = batch.plan.job_at(own.first + job);
    part = reinterpret_cast<const Block*>(batch.jobs + number)[threadIdx.x % kParts];
  }
  fill_table(kTables, tile, threadIdx.x);
  if (job < own.count) reinterpret_cast<Block*>(jobs)[threadIdx.x] = part;
  if (job < own.count && threadIdx.x % kParts == 0) {
    numbers[job] = number;
    results[job] = {};
  }
  __syncthreads();

  run_tile(DeviceTeam{batch.gate}, tile);
  if (threadIdx.x < own.count) batch.results[numbers[threadIdx.x]] = results[threadIdx.x];
  __syncwarp();
  if (threadIdx.x == 0) report_block_done(batch);
}

}  // namespace

cudaError_t prepare_batch_kernel() {
  return cudaFuncSetAttribute(batch_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              kMostSharedBytes);
}

cudaError_t launch_batch_kernel(const BatchLaunch& batch, cudaStream_t stream) {
  batch_kernel<<<batch.plan.tiles, kTileThreads, batch.plan.shared_bytes, stream>>>(batch);
  return cudaGetLastError();
}

}  // namespace warpseal::gpu
