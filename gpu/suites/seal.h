// SEAL is serial within a keystream block, so each block gets one thread. The key's tables are read
// through the L1 cache.
#pragma once

#include "gpu/suites/hmac.h"

namespace warpseal::gpu {

static_assert(seal::kMaxBlocks * seal::kBlockBytes >= kMaxJobBytes);

template <class Team>
WARPSEAL_PORTABLE void run_seal(const Team& team, const Tile& tile) {
  team.each_thread([&](uint32_t thread) {
    const uint32_t job = thread % kMaxTileJobs;
    uint8_t* text = text_to_crypt(tile, job);
    if (text == nullptr) return;
    const uint32_t length = tile.length(job);
    for (uint32_t block = thread / kMaxTileJobs; block * seal::kBlockBytes < length;
         block += kTileThreads / kMaxTileJobs) {
      const uint32_t from = block * seal::kBlockBytes;
      const uint32_t bytes = length - from < seal::kBlockBytes ? length - from : seal::kBlockBytes;
      seal::generate(tile.key(job).seal, index_in_epoch(tile.jobs[job].iv), block, bytes,
                     [&](uint32_t at, const Block& keystream) {
                       xor_into(text, length, from + at, keystream);
                     });
    }
  });
}

}  // namespace warpseal::gpu
