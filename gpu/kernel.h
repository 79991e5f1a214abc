// What a cipher's file in gpu/ciphers/ defines.
#pragma once

#include "gpu/tile.h"

namespace warpseal::gpu {

// Every Kernel has encryption_table(), which returns the table for tile.table(), or null. Then, by
// the cipher's modes:
//   kGcm, kCtr  encrypt(tile, key, thread, block): one thread, one block
//   kCbc        that, decrypt() and decryption_table()
//   kAead       crypt(warp, tile, job, text): one warp, one packet; returns the tag
//   kStream     crypt(team, tile): the whole tile
template <class Cipher>
struct Kernel;

// In global memory: constant memory would serialise a warp's different addresses.
template <uint32_t (*Entry)(uint8_t)>
WARPSEAL_PORTABLE const ByteTable* table_of() {
  static constexpr ByteTable kTable = tabulate(Entry);
  return &kTable;
}

}  // namespace warpseal::gpu
