#pragma once

#include "gpu/kernel.h"

namespace warpseal::gpu {

template <>
struct Kernel<seed::Cipher> {
  WARPSEAL_PORTABLE static const ByteTable* encryption_table() {
    return table_of<seed::table_entry>();
  }
  WARPSEAL_PORTABLE static const ByteTable* decryption_table() { return encryption_table(); }

  WARPSEAL_PORTABLE static Block encrypt(const Tile& tile, const seed::Key& key, uint32_t thread,
                                         const Block& block) {
    return seed::crypt<seed::kRounds>(key.encrypting, tile.table(thread), block);
  }
  WARPSEAL_PORTABLE static Block decrypt(const Tile& tile, const seed::Key& key, uint32_t thread,
                                         const Block& block) {
    return seed::crypt<seed::kRounds>(key.decrypting, tile.table(thread), block);
  }
};

}  // namespace warpseal::gpu
