// How a batch is cut into tiles. A tile is one thread block's work: a few jobs that need the same
// code and table, each with its own key.
#pragma once

#include <span>

#include "cipher/suite.h"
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
inline constexpr uint32_t kMostTileJobs = kWarpLanes;
// A cipher's table has one copy for each bank of shared memory.
inline constexpr uint32_t kTableBytes = sizeof(ByteTable) * kWarpLanes;
// What sm_89, the smallest of our targets, gives a block, less the kernel's static part.
inline constexpr uint32_t kMostSharedBytes = 97 * 1024;
static_assert(kTableBytes + stage_bytes_for(kMostJobBytes) <= kMostSharedBytes);

struct TileJobs {
  Transform routine;
  uint32_t first;  // in the plan's order
  uint32_t count;
};

struct BatchPlan {
  struct Part {
    uint16_t jobs;
    uint16_t tiles;
    uint16_t jobs_per_tile;
  };

  std::array<Part, kRoutines> parts;
  const uint16_t* order;  // the jobs, routine by routine; null if they all have the same one
  uint32_t tiles;
  uint32_t longest_job;
  uint32_t shared_bytes;  // the table, then a stage for each job

  WARPSEAL_PORTABLE TileJobs jobs_of(uint32_t tile) const {
    TileJobs found{};
    uint32_t first = 0;
    WARPSEAL_UNROLL
    for (uint32_t routine = 0; routine < kRoutines; ++routine) {
      const Part part = parts[routine];
      if (tile < part.tiles) {
        const uint32_t left = part.jobs - tile * part.jobs_per_tile;
        found = {static_cast<Transform>(routine), first + part.jobs - left,
                 left < part.jobs_per_tile ? left : part.jobs_per_tile};
      }
      tile -= part.tiles;  // once found, it wraps and matches no more
      first += part.jobs;
    }
    return found;
  }

  WARPSEAL_PORTABLE uint32_t job_at(uint32_t place) const {
    return order == nullptr ? place : order[place];
  }
};

// `transforms` is indexed by key slot, and `order` has room for all the jobs. No job is longer than
// kMostJobBytes, or the plan says so and nothing else.
BatchPlan plan_batch(std::span<const Job> jobs, std::span<const Transform> transforms,
                     uint16_t* order);

}  // namespace warpseal::gpu
