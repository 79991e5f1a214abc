// AES encryption (FIPS 197) for host and device. A block's words are its columns, little-endian.
#pragma once

#include <span>

#include "cipher/gf256.h"
#include "cipher/portable.h"

namespace warpseal::aes {

inline constexpr uint32_t kModulus = 0x11b;
inline constexpr unsigned kMostRounds = 14;

// Section 5.1.1.
constexpr uint8_t substitute(uint8_t x) {
  const uint32_t inverse = gf256::invert(x, kModulus);
  const uint32_t spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
  return static_cast<uint8_t>(spread ^ spread >> 8 ^ 0x63);
}

// What byte x in row 0 adds to its column after SubBytes and MixColumns: 2s, s, s, 3s. The other
// rows are rotations of it.
constexpr uint32_t table_entry(uint8_t x) {
  const uint8_t once = substitute(x);
  const uint32_t twice = gf256::multiply(once, 2, kModulus);
  return twice | uint32_t{once} << 8 | uint32_t{once} << 16 | (twice ^ once) << 24;
}

using Table = std::array<uint32_t, 256>;

constexpr Table make_table() {
  Table table{};
  for (unsigned x = 0; x < table.size(); ++x) table[x] = table_entry(static_cast<uint8_t>(x));
  return table;
}

struct Key {
  std::array<Block, kMostRounds + 1> round_keys;
  uint32_t rounds;
};

// Section 5.2, in constant time. `key` has 16, 24 or 32 bytes.
void expand_key(std::span<const uint8_t> key, Key& expanded);

// `entry(x)` returns table_entry(x). The caller chooses where the table lives, and with that what
// the timing of a look-up can reveal.
template <class Lookup>
WARPSEAL_PORTABLE Block encrypt(const Key& key, const Lookup& entry, const Block& input) {
  Block state = input ^ key.round_keys[0];
  const uint32_t rounds = key.rounds;
  WARPSEAL_KEEP_LOOP
  for (uint32_t round = 1; round < rounds; ++round) {
    Block next = key.round_keys[round];
    WARPSEAL_UNROLL
    for (unsigned column = 0; column < 4; ++column) {
      next[column] ^= entry(byte_of(state[column], 0)) ^
                      rotate_left(entry(byte_of(state[(column + 1) % 4], 1)), 8) ^
                      rotate_left(entry(byte_of(state[(column + 2) % 4], 2)), 16) ^
                      rotate_left(entry(byte_of(state[(column + 3) % 4], 3)), 24);
    }
    state = next;
  }
  // The last round has no MixColumns: take the plain S-box value from the entry's middle bytes.
  Block output = key.round_keys[rounds];
  WARPSEAL_UNROLL
  for (unsigned column = 0; column < 4; ++column) {
    output[column] ^= (entry(byte_of(state[column], 0)) >> 8 & 0x000000ff) ^
                      (entry(byte_of(state[(column + 1) % 4], 1)) & 0x0000ff00) ^
                      (entry(byte_of(state[(column + 2) % 4], 2)) & 0x00ff0000) ^
                      (entry(byte_of(state[(column + 3) % 4], 3)) << 8 & 0xff000000);
  }
  return output;
}

// A look-up that computes its answer: slow, but it touches no memory. For key set-up.
struct ComputedLookup {
  constexpr uint32_t operator()(uint32_t x) const { return table_entry(static_cast<uint8_t>(x)); }
};

}  // namespace warpseal::aes
