// SEED, SEAL and Pilsung over whole packets on the CPU, in place. Every path gives the same bytes.
#pragma once

#include <string_view>

#include "cipher/pilsung.h"
#include "cipher/seal.h"
#include "cipher/seed.h"

namespace warpseal::bulk {

using Text = std::span<uint8_t>;

// For CBC the IV lies just before the text, whose size is a multiple of 16.
struct SeedChain {
  const seed::Key* key;
  Text text;
};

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

// Each needs what those before it need.
enum class Path : uint8_t { kPortable, kAvx512, kAvx512Gfni };

std::string_view name_of(Path path);
Path best_path();
// `path` is at most best_path().
const Routines& routines(Path path);

}  // namespace warpseal::bulk
