// How a batch is cut into parts, and those into tiles. A part is the jobs that need the same code
// and table, each with its own key. A tile is as many of them as one thread block takes.
#pragma once

#include <span>

#include "cipher/suite.h"
#include "common/limits.h"
#include "gpu/staging.h"

namespace warpseal::gpu {

// A Transform, or this: AES-CBC needs another table to decrypt.
inline constexpr auto kAesCbcDecrypt = static_cast<Transform>(kTransforms);
inline constexpr uint32_t kRoutines = kTransforms + 1;

WARPSEAL_PORTABLE constexpr Transform routine_for(Transform transform, Operation operation) {
  return transform == Transform::kAesCbc && operation != Operation::kSeal ? kAesCbcDecrypt
                                                                          : transform;
}

inline constexpr uint32_t kTileWarps = 8;
inline constexpr uint32_t kTileThreads = kTileWarps * kWarpLanes;
inline constexpr uint32_t kMaxTileJobs = kWarpLanes;
// A cipher's table has one copy for each bank of shared memory.
inline constexpr uint32_t kTableBytes = sizeof(ByteTable) * kWarpLanes;
// The table, then a stage for each job. It is what sm_89, the smallest of our targets, gives a
// block, less the kernel's static part.
inline constexpr uint32_t kSharedBytes = 97 * 1024;
static_assert(kTableBytes + stage_bytes_for(kMaxJobBytes) <= kSharedBytes);

// A part or a tile. It is one word, so that it is passed on whole or not at all.
struct Work {
  uint64_t lap : 2;     // of the ring that holds it, never 0
  uint64_t batch : 11;  // among those of all lanes
  uint64_t routine : 4;
  uint64_t first : 12;  // in the batch's order
  uint64_t count : 13;
  uint64_t batch_jobs : 13;
  uint64_t longest_lines : 7;  // the batch's longest job, in units of kJobLineBytes
  uint64_t is_sorted : 1;      // or the order is that of the jobs, and is not written down

  WARPSEAL_PORTABLE uint32_t stage_bytes() const {
    return stage_bytes_for(longest_lines * kJobLineBytes);
  }

  // An AEAD takes a warp for each packet. An HMAC takes a thread, so a warp's worth of packets.
  WARPSEAL_PORTABLE uint32_t jobs_per_tile() const {
    const auto own = static_cast<Transform>(routine);
    const bool is_aead =
        own == Transform::kAesGcm || own == Transform::kSeedGcm || own == Transform::kChaChaPoly;
    const uint32_t wanted = is_aead ? kTileWarps : kMaxTileJobs;
    const uint32_t stages = (kSharedBytes - kTableBytes) / stage_bytes();
    return stages < wanted ? stages : wanted;
  }
  WARPSEAL_PORTABLE uint32_t tiles() const {
    return (static_cast<uint32_t>(count) + jobs_per_tile() - 1) / jobs_per_tile();
  }
  WARPSEAL_PORTABLE Work tile(uint32_t index) const {
    const uint32_t most = jobs_per_tile();
    const uint32_t left = count - index * most;
    Work one = *this;
    one.first = first + index * most;
    one.count = left < most ? left : most;
    return one;
  }

  WARPSEAL_PORTABLE uint32_t job_at(uint32_t place, const uint16_t* order) const {
    return is_sorted != 0 ? order[first + place] : first + place;
  }
};
static_assert(sizeof(Work) == sizeof(uint64_t));
static_assert(limits::kLanes * limits::kMaxDepth <= 1 << 11 && kRoutines <= 1 << 4 &&
              limits::kMaxBatchPackets <= 1 << 12 && kMaxJobBytes / kJobLineBytes < 1 << 7);

using Parts = std::array<Work, kRoutines>;

// Returns the parts, without `lap` and `batch`; none if a job is longer than kMaxJobBytes.
// `transforms` is indexed by key slot, and `order` has room for all the jobs.
std::span<Work> plan_batch(std::span<const Job> jobs, std::span<const Transform> transforms,
                           uint16_t* order, Parts& room);

}  // namespace warpseal::gpu
