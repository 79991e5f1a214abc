// One thread block's jobs. Code on tiles is written against a `Team`, so that it also runs on the
// host. After each of these, all threads see each other's writes:
//   team.each_thread(f)       calls f(thread) for all kTileThreads
//   team.each_warp(count, f)  calls f(warp, job) for that many jobs; see staging.h for the warp
//   team.each_warp_writing(count, lines, f)  for an f that writes about so many lines of host
//   memory
#pragma once

#include "gpu/batch_plan.h"
#include "gpu/device_key.h"
#include "pipeline/engine/trailer.h"

namespace warpseal::gpu {

// Entry x of lane l is word 32 x + l. A lane reads only its own bank, so no index can cause a
// conflict.
struct BankedLookup {
  const uint32_t* lane_column;
  WARPSEAL_PORTABLE uint32_t operator()(uint32_t x) const { return lane_column[x * kWarpLanes]; }
};

struct Tile {
  Routine routine;
  uint32_t count;
  const Job* jobs;
  JobResult* results;  // kNotDone at first
  bool* in_progress;   // of each job, for run_hmac_tile()
  const DeviceKey* keys;
  const uint8_t* pilsung_sboxes;
  Block* shared;  // the table, then the stages
  uint32_t stage_bytes;

  WARPSEAL_PORTABLE const DeviceKey& key(uint32_t job) const {
    return keys[static_cast<uint32_t>(jobs[job].key)];
  }
  WARPSEAL_PORTABLE bool is_sealing(uint32_t job) const {
    return jobs[job].operation == Operation::kSeal;
  }
  // False for a wiped slot, or one that was not built for this.
  WARPSEAL_PORTABLE bool can_run(uint32_t job) const {
    const Operation operation = jobs[job].operation;
    return (operation == Operation::kVerify ? key(job).can_verify : key(job).can_crypt) &&
           routine_for(key(job).transform, operation) == routine;
  }
  // With the trailer.
  WARPSEAL_PORTABLE uint32_t length(uint32_t job) const {
    return is_sealing(job) ? padded_length(jobs[job].length, key(job).pad_to) : jobs[job].length;
  }
  WARPSEAL_PORTABLE StagedPacket packet(uint32_t job, uint32_t front) const {
    return {jobs[job].payload, front, shared + (kTableBytes + job * stage_bytes) / kBlockBytes};
  }
  WARPSEAL_PORTABLE BankedLookup table(uint32_t thread) const {
    return {reinterpret_cast<const uint32_t*>(shared) + thread % kWarpLanes};
  }

  // Brings the packet to its stage, and gives one that is to be sealed its trailer.
  template <class Warp>
  WARPSEAL_PORTABLE void fetch(const Warp& warp, uint32_t job, const StagedPacket& staged) const {
    staged.fetch(warp, length(job) + key(job).icv_bytes);
    warp.each([&](uint32_t lane) {
      if (lane != 0 || !is_sealing(job)) return;
      write_trailer(staged.payload(), jobs[job].length, length(job), jobs[job].note);
    });
  }

  // For a packet that is sealed, or authentic and decrypted.
  template <class Warp>
  WARPSEAL_PORTABLE void deliver(const Warp& warp, uint32_t job, const StagedPacket& staged) const {
    const uint32_t bytes = length(job) + (is_sealing(job) ? key(job).icv_bytes : 0);
    warp.each([&](uint32_t lane) {
      if (lane != 0) return;
      results[job] = is_sealing(job) ? JobResult{JobStatus::kDone, 0, static_cast<uint16_t>(bytes)}
                                     : read_trailer(staged.payload(), bytes);
    });
    // An opened packet's trailer stays behind, which often saves the link a line.
    staged.write_back(warp, results[job].length);
  }
};

// The salt, the IV and `count`, as RFC 3686 and RFC 4106 lay them out.
WARPSEAL_PORTABLE Block counter_block(const DeviceKey& key, const Job& job, uint32_t count) {
  return {key.salt, swap_bytes(static_cast<uint32_t>(job.iv >> 32)),
          swap_bytes(static_cast<uint32_t>(job.iv)), swap_bytes(count)};
}

}  // namespace warpseal::gpu
