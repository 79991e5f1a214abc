#pragma once

#include "gpu/kernel.h"

namespace warpseal::gpu {

template <>
struct Kernel<aes::Cipher> {
  WARPSEAL_PORTABLE static const ByteTable* encryption_table() {
    return table_of<aes::table_entry>();
  }
  WARPSEAL_PORTABLE static const ByteTable* decryption_table() {
    return table_of<aes::inverse_table_entry>();
  }

  WARPSEAL_PORTABLE static Block encrypt(const Tile& tile, const aes::Cipher::Key& key,
                                         uint32_t thread, const Block& block) {
    return aes::encrypt(key.encrypting, tile.table(thread), block);
  }
  WARPSEAL_PORTABLE static Block decrypt(const Tile& tile, const aes::Cipher::Key& key,
                                         uint32_t thread, const Block& block) {
    return aes::decrypt(key.decrypting, tile.table(thread), block);
  }
};

}  // namespace warpseal::gpu
