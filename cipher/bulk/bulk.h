// SEED, SEAL and Pilsung over whole packets on the CPU, in place. Every path gives the same bytes.
#pragma once

#include "cipher/bulk/path.h"
#include "cipher/pilsung.h"
#include "cipher/seal.h"
#include "cipher/seed.h"

namespace warpseal::bulk {

using SeedChain = Chain<seed::Key>;

// One block of one keystream. All the keys of a call lie within 2 GiB of each other.
struct SealPiece {
  const seal::Key* key;
  Text text;
  uint32_t index;
  uint32_t block;
};

// A `counter` is the first counter block, loaded as little-endian words; its last four bytes count
// up, big-endian. Lists run fastest with texts of like size next to each other.
struct Routines {
  void (*seed_ctr)(const seed::Key& key, const Block& counter, Text text);
  void (*seed_cbc_encrypt)(std::span<const SeedChain> chains);
  void (*seed_cbc_decrypt)(const SeedChain& chain);
  void (*seal_expand_key)(std::span<const uint8_t> key, seal::Key& expanded);
  void (*seal)(std::span<const SealPiece> pieces);
  void (*pilsung_ctr)(const pilsung::Key& key, const Block& counter, Text text);
};

// `path` is at most best_path().
const Routines& routines(Path path);

}  // namespace warpseal::bulk
