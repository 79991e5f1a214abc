#pragma once

#include "gpu/kernel.h"

namespace warpseal::gpu {

template <>
struct Kernel<pilsung::Cipher> {
  // Its S-boxes are too large to have a copy in each bank.
  WARPSEAL_PORTABLE static const ByteTable* encryption_table() { return nullptr; }

  WARPSEAL_PORTABLE static Block encrypt(const Tile& tile, const pilsung::Key& key,
                                         uint32_t /*thread*/, const Block& block) {
    return pilsung::encrypt(key, tile.pilsung_sboxes, block);
  }
};

}  // namespace warpseal::gpu
