#include "gpu/resident_kernel.h"

#include "gpu/device_team.h"
#include "gpu/run_tile.h"

namespace warpseal::gpu {
namespace {

// In nanoseconds. The kernel exits when it is idle, and now and then when it is busy, because some
// CUDA calls wait for all kernels to end.
constexpr uint64_t kMaxIdle = 5'000'000;
constexpr uint64_t kMaxResidency = 1'000'000'000;
// No wait of one block for another can be this long unless something has broken.
constexpr uint64_t kMaxWait = 60 * kMaxResidency;

__device__ uint64_t nanoseconds() {
  uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

template <class To, class From>
__device__ To cast_bits(const From& from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class Attempt>
__device__ void spin_until(const Attempt& attempt) {
  for (const uint64_t since = nanoseconds(); !attempt(); __nanosleep(64)) {
    if (nanoseconds() - since > kMaxWait) __trap();
  }
}

// A whole warp calls it.
template <class MakeTile>
__device__ void post_tiles(DeviceState& state, uint32_t count, const MakeTile& make_tile) {
  const uint32_t lane = threadIdx.x % kWarpLanes;
  const uint32_t first = __shfl_sync(~0U, lane == 0 ? atomicAdd(&state.tiles_posted, count) : 0, 0);
  for (uint32_t i = lane; i < count; i += kWarpLanes) {
    auto* place = &state.tiles[(first + i) % DeviceState::kTileCapacity];
    const auto word = cast_bits<unsigned long long>(make_tile(i));
    spin_until([&] { return atomicCAS(place, 0, word) == 0; });
  }
}

__device__ Work claim_tile(DeviceState& state) {
  auto* place = &state.tiles[atomicAdd(&state.tiles_claimed, 1) % DeviceState::kTileCapacity];
  unsigned long long word = 0;
  spin_until([&] { return (word = atomicExch(place, 0)) != 0; });
  // It also empties the L1 cache, which may hold what a buffer or a key slot had before.
  __threadfence();
  return cast_bits<Work>(word);
}

// A whole warp calls it. Says whether the ring had anything.
__device__ bool dispatch_parts(const ResidentLaunch& launch, uint32_t ring, uint32_t& consumed) {
  constexpr uint32_t kAtOnce = 8;
  const uint32_t lane = threadIdx.x % kWarpLanes;
  const uint32_t position = consumed + lane;
  const volatile uint64_t* words = launch.host->rings[ring].words.data();
  const uint64_t word = lane < kAtOnce ? words[position % PartRing::kCapacity] : 0;
  const bool is_new = cast_bits<Work>(word).lap == PartRing::lap_of(position);
  const int count = __ffs(static_cast<int>(~__ballot_sync(~0U, is_new))) - 1;
  if (count == 0) return false;
  __threadfence_system();
  for (int i = 0; i < count; ++i) {
    const auto part = cast_bits<Work>(__shfl_sync(~0U, word, i));
    post_tiles(*launch.state, part.tiles(), [&](uint32_t tile) { return part.tile(tile); });
  }
  __syncwarp();
  if (lane == 0) consumed += count;
  return true;
}

// One block reads the lanes' rings, so that the link carries the polls of one and not of hundreds.
__device__ void dispatch(const ResidentLaunch& launch) {
  __shared__ uint32_t consumed[limits::kLanes];
  DeviceState& state = *launch.state;
  if (threadIdx.x < limits::kLanes) consumed[threadIdx.x] = state.parts_consumed[threadIdx.x];
  const uint64_t started = nanoseconds();
  uint64_t last_busy = started;
  for (bool exiting = false; __syncthreads_or(exiting ? 1 : 0) == 0;) {
    bool found = false;
    for (uint32_t ring = threadIdx.x / kWarpLanes; ring < launch.rings; ring += kTileWarps) {
      found |= dispatch_parts(launch, ring, consumed[ring]);
    }
    const uint64_t now = nanoseconds();
    if (__syncthreads_or(found ? 1 : 0) != 0) last_busy = now;
    exiting = now - last_busy > kMaxIdle || now - started > kMaxResidency;
  }
  if (threadIdx.x < limits::kLanes) state.parts_consumed[threadIdx.x] = consumed[threadIdx.x];
  if (threadIdx.x == 0) *static_cast<volatile uint32_t*>(&launch.host->awake) = 0;
  if (threadIdx.x >= kWarpLanes) return;
  // An empty tile tells a worker to exit.
  post_tiles(state, gridDim.x - 1, [](uint32_t /*worker*/) {
    Work empty{};
    empty.lap = 1;
    return empty;
  });
}

__device__ void report_done(DeviceState& state, Work tile, uint32_t* finished) {
  __threadfence();
  uint32_t& done = state.jobs_done[tile.batch];
  if (atomicAdd(&done, tile.count) + tile.count != tile.batch_jobs) return;
  done = 0;
  __threadfence_system();
  *static_cast<volatile uint32_t*>(finished) = 1;
}

__device__ void work(const ResidentLaunch& launch) {
  extern __shared__ Block shared[];
  __shared__ Job jobs[kMaxTileJobs];
  __shared__ JobResult results[kMaxTileJobs];
  __shared__ bool in_progress[kMaxTileJobs];
  __shared__ uint16_t numbers[kMaxTileJobs];
  __shared__ Work claimed;

  DeviceState& state = *launch.state;
  for (const ByteTable* loaded = nullptr;;) {
    // The second warp, since the first is still reporting the tile before.
    if (threadIdx.x == kWarpLanes) claimed = claim_tile(state);
    __syncthreads();
    const Work own = claimed;
    if (own.count == 0) return;
    const BatchRecords& batch = state.batches[own.batch];
    const Tile tile{static_cast<Routine>(own.routine),
                    static_cast<uint32_t>(own.count),
                    jobs,
                    results,
                    in_progress,
                    launch.keys,
                    launch.pilsung_sboxes,
                    shared,
                    own.stage_bytes()};

    // A tile's jobs cross the link in one read, and its results in one write.
    constexpr uint32_t kParts = sizeof(Job) / kBlockBytes;
    if (const uint32_t job = threadIdx.x / kParts; job < tile.count) {
      const uint32_t number = own.job_at(job, batch.order);
      reinterpret_cast<Block*>(jobs)[threadIdx.x] =
          reinterpret_cast<const Block*>(batch.jobs + number)[threadIdx.x % kParts];
      if (threadIdx.x % kParts == 0) {
        numbers[job] = number;
        results[job] = {};
      }
    }
    if (const ByteTable* table = table_for(tile.routine); table != nullptr && table != loaded) {
      fill_table(*(loaded = table), tile, threadIdx.x);
    }
    __syncthreads();

    run_tile(DeviceTeam{&state.gate}, tile);
    if (threadIdx.x < tile.count) batch.results[numbers[threadIdx.x]] = results[threadIdx.x];
    __syncwarp();
    if (threadIdx.x == 0) report_done(state, own, batch.finished);
  }
}

__global__ void __launch_bounds__(kTileThreads, 2) resident_kernel(const ResidentLaunch launch) {
  blockIdx.x == 0 ? dispatch(launch) : work(launch);
}

}  // namespace

cudaError_t prepare_resident_kernel(int& blocks_per_sm) {
  const cudaError_t status = cudaFuncSetAttribute(
      resident_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
  if (status != cudaSuccess) return status;
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, resident_kernel,
                                                       kTileThreads, kSharedBytes);
}

cudaError_t launch_resident_kernel(const ResidentLaunch& launch, int blocks, cudaStream_t stream) {
  resident_kernel<<<blocks, kTileThreads, kSharedBytes, stream>>>(launch);
  return cudaGetLastError();
}

}  // namespace warpseal::gpu
