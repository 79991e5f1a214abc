// AES (FIPS 197) for host and device. A block's words are its columns, little-endian.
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

// Likewise for InvSubBytes and InvMixColumns: 14s, 9s, 13s, 11s.
constexpr uint32_t inverse_table_entry(uint8_t x) {
  const uint32_t spread = uint32_t{x} << 1 ^ uint32_t { x } << 3 ^ uint32_t { x } << 6;
  const uint8_t once = gf256::invert(static_cast<uint8_t>(spread ^ spread >> 8 ^ 5), kModulus);
  const auto times = [once](uint8_t factor) -> uint32_t {
    return gf256::multiply(once, factor, kModulus);
  };
  return times(14) | times(9) << 8 | times(13) << 16 | times(11) << 24;
}

// Section 5.1.3.
WARPSEAL_PORTABLE constexpr uint32_t mix_column(uint32_t column) {
  const uint32_t next = rotate_right(column, 8);
  const uint32_t pairs = column ^ next;
  const uint32_t doubled = (pairs & 0x7f7f7f7f) << 1 ^ (pairs >> 7 & 0x01010101) * 0x1b;
  return doubled ^ next ^ rotate_left(pairs, 16);
}

struct Key {
  std::array<Block, kMostRounds + 1> round_keys;
  uint32_t rounds;
};

// Section 5.2, in constant time. `key` has 16, 24 or 32 bytes.
void expand_key(std::span<const uint8_t> key, Key& expanded);

// Section 5.3.5: the key for decrypt().
void invert_key(const Key& key, Key& inverted);
// Rijndael's rule for a key of `key_words`, which `words` begins with.
void expand_words(std::span<uint32_t> words, unsigned key_words, uint8_t (*sbox)(uint8_t));

// All rounds but the last. Row r of a column comes from the column r * `Shift` further on.
template <unsigned Shift, class Lookup>
WARPSEAL_PORTABLE Block mixing_rounds(const Key& key, const Lookup& entry, const Block& input) {
  Block state = input ^ key.round_keys[0];
  const uint32_t rounds = key.rounds;
  WARPSEAL_KEEP_LOOP
  for (uint32_t round = 1; round < rounds; ++round) {
    Block next = key.round_keys[round];
    WARPSEAL_UNROLL
    for (unsigned column = 0; column < 4; ++column) {
      next[column] ^= entry(byte_of(state[column], 0)) ^
                      rotate_left(entry(byte_of(state[(column + Shift) % 4], 1)), 8) ^
                      rotate_left(entry(byte_of(state[(column + 2 * Shift) % 4], 2)), 16) ^
                      rotate_left(entry(byte_of(state[(column + 3 * Shift) % 4], 3)), 24);
    }
    state = next;
  }
  return state;
}

// `entry(x)` returns table_entry(x). The caller chooses where the table lives, and with that what
// the timing of a look-up can reveal.
template <class Lookup>
WARPSEAL_PORTABLE Block encrypt(const Key& key, const Lookup& entry, const Block& input) {
  const Block state = mixing_rounds<1>(key, entry, input);
  // The last round has no MixColumns: take the plain S-box value from the entry's middle bytes.
  Block output = key.round_keys[key.rounds];
  WARPSEAL_UNROLL
  for (unsigned column = 0; column < 4; ++column) {
    output[column] ^= (entry(byte_of(state[column], 0)) >> 8 & 0x000000ff) ^
                      (entry(byte_of(state[(column + 1) % 4], 1)) & 0x0000ff00) ^
                      (entry(byte_of(state[(column + 2) % 4], 2)) & 0x00ff0000) ^
                      (entry(byte_of(state[(column + 3) % 4], 3)) << 8 & 0xff000000);
  }
  return output;
}

// `entry(x)` returns inverse_table_entry(x).
template <class Lookup>
WARPSEAL_PORTABLE Block decrypt(const Key& inverted, const Lookup& entry, const Block& input) {
  const Block state = mixing_rounds<3>(inverted, entry, input);
  Block output = inverted.round_keys[inverted.rounds];
  WARPSEAL_UNROLL
  for (unsigned i = 0; i < 16; ++i) {
    // 14 + 9 + 13 + 11 = 1 in the field, so an entry's bytes add up to the plain S-box value.
    uint32_t sum = entry(byte_of(state[(i / 4 + 3 * (i % 4)) % 4], i % 4));
    sum ^= sum >> 16;
    output[i / 4] ^= ((sum ^ sum >> 8) & 0xff) << (8 * (i % 4));
  }
  return output;
}

}  // namespace warpseal::aes
