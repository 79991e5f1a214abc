// GCM (RFC 4106) over any block cipher.
#pragma once

#include "gpu/suites/aead.h"

namespace warpseal::gpu {

template <class Cipher>
struct Gcm {
  // The lane with the length block has no text to encrypt, so it makes the tag's mask.
  template <class Warp>
  WARPSEAL_PORTABLE static Block crypt(const Warp& warp, const Tile& tile, uint32_t number,
                                       uint8_t* text) {
    const DeviceKey& key = tile.key(number);
    const Job job = tile.jobs[number];
    const uint32_t length = tile.length(number);
    const int blocks = blocks_in(length);
    return warp.xor_all([&](uint32_t lane) {
      Block sum{};
      Block keystream{};
      deal_blocks(blocks, lane, [&](int index, bool is_last) {
        keystream =
            Cipher::run(tile, key, lane, counter_block(key, job, index == blocks ? 1 : index + 2));
        Block hashed{};
        if (index == blocks) {
          hashed = {0, 8 * aad_bytes(key), 0, 8 * length};
        } else if (index == -1) {
          hashed = aad_block(key, job);
        } else if (index >= 0) {
          const uint32_t at = index * kBlockBytes;
          const Block input = load_block(text + at);
          const Block output = input ^ first_bytes(keystream, length - at);
          store_block(text + at, output);
          const bool sealing = job.operation == Operation::kSeal;
          hashed = swap_bytes(first_bytes(sealing ? output : input, length - at));
        }
        sum = ghash::multiply(sum ^ hashed, key.hash_powers[is_last ? lane : 0]);
      });
      return lane == kWarpLanes - 1 ? swap_bytes(sum) ^ keystream : swap_bytes(sum);
    });
  }
};

}  // namespace warpseal::gpu
