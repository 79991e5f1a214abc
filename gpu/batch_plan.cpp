#include "gpu/batch_plan.h"

#include <algorithm>
#include <bit>

namespace warpseal::gpu {
namespace {

// An AEAD takes a warp for each packet. An HMAC takes a thread, so a warp's worth of packets.
uint32_t most_jobs_per_tile(Transform routine) {
  const bool is_aead = routine == Transform::kAesGcm || routine == Transform::kSeedGcm ||
                       routine == Transform::kChaChaPoly;
  return is_aead ? kTileWarps : kMostTileJobs;
}

}  // namespace

BatchPlan plan_batch(std::span<const Job> jobs, std::span<const Transform> transforms,
                     uint16_t* order) {
  const auto routine_of = [&](const Job& job) {
    return static_cast<uint32_t>(
        routine_for(transforms[static_cast<size_t>(job.key)], job.operation));
  };
  uint32_t present = 0;
  uint16_t longest = 0;
  for (const Job& job : jobs) {
    present |= 1U << routine_of(job);
    longest = std::max(longest, job.length);
  }
  BatchPlan plan{};
  plan.longest_job = longest;
  if (longest > kMostJobBytes) return plan;

  if (std::has_single_bit(present)) {
    plan.parts[std::countr_zero(present)].jobs = static_cast<uint16_t>(jobs.size());
  } else {
    for (const Job& job : jobs) ++plan.parts[routine_of(job)].jobs;
    std::array<uint32_t, kRoutines> next{};
    for (uint32_t i = 1; i < kRoutines; ++i) next[i] = next[i - 1] + plan.parts[i - 1].jobs;
    for (size_t i = 0; i < jobs.size(); ++i)
      order[next[routine_of(jobs[i])]++] = static_cast<uint16_t>(i);
    plan.order = order;
  }

  const uint32_t stage_bytes = stage_bytes_for(longest);
  const uint32_t stages = (kMostSharedBytes - kTableBytes) / stage_bytes;
  for (uint32_t routine = 0; routine < kRoutines; ++routine) {
    BatchPlan::Part& part = plan.parts[routine];
    if (part.jobs == 0) continue;
    part.jobs_per_tile = std::min(stages, most_jobs_per_tile(static_cast<Transform>(routine)));
    part.tiles = (part.jobs + part.jobs_per_tile - 1) / part.jobs_per_tile;
    plan.tiles += part.tiles;
    plan.shared_bytes = std::max(plan.shared_bytes, kTableBytes + part.jobs_per_tile * stage_bytes);
  }
  return plan;
}

}  // namespace warpseal::gpu
