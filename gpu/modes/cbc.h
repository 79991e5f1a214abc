// CBC (RFC 3602, RFC 4196). The IV lies just before the text.
#pragma once

#include "gpu/kernel.h"
#include "gpu/modes/hmac.h"

namespace warpseal::gpu {

// Serial, so each packet gets one thread.
template <class Cipher, class Team>
WARPSEAL_PORTABLE void run_cbc_encryption(const Team& team, const Tile& tile) {
  team.each_thread([&](uint32_t job) {
    uint8_t* text = text_to_crypt(tile, job);
    if (text == nullptr) return;
    const auto& key = tile.key(job).of<Cipher>();
    const uint32_t length = tile.length(job);
    Block chained = load_block(text - kBlockBytes);
    WARPSEAL_KEEP_LOOP
    for (uint32_t at = 0; at < length; at += kBlockBytes) {
      chained = Kernel<Cipher>::encrypt(tile, key, job, chained ^ load_block(text + at));
      store_block(text + at, chained);
    }
  });
}

// A warp for each packet. It works from the end, so that the ciphertext before each block is still
// there.
template <class Cipher, class Team>
WARPSEAL_PORTABLE void run_cbc_decryption(const Team& team, const Tile& tile) {
  team.each_warp(tile.count, [&](const auto& warp, uint32_t job) {
    uint8_t* text = text_to_crypt(tile, job);
    if (text == nullptr) return;
    WARPSEAL_KEEP_LOOP
    for (auto left = static_cast<int>(tile.length(job) / kBlockBytes); left > 0;
         left -= kWarpLanes) {
      const auto has_block = [&](uint32_t lane) { return static_cast<int>(lane) < left; };
      const auto place = [&](uint32_t lane) { return text + (left - 1 - lane) * kBlockBytes; };
      warp.each_then(
          [&](uint32_t lane) {
            if (!has_block(lane)) return Block{};
            return Kernel<Cipher>::decrypt(tile, tile.key(job).of<Cipher>(), lane,
                                           load_block(place(lane))) ^
                   load_block(place(lane) - kBlockBytes);
          },
          [&](uint32_t lane, const Block& plain) {
            if (has_block(lane)) store_block(place(lane), plain);
          });
    }
  });
}

}  // namespace warpseal::gpu
