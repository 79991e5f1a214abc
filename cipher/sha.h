// The compression functions of SHA-1 and SHA-256 (FIPS 180-4), for host and device.
#pragma once

#include "cipher/portable.h"

namespace warpseal {

template <class Word = uint32_t>
using ShaBlock = std::array<Word, 16>;

struct Sha1 {
  static constexpr unsigned kWords = 5;

  static constexpr std::array<uint32_t, kWords> initial() {
    return {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
  }

  template <class Word>
  WARPSEAL_PORTABLE static void compress(std::array<Word, kWords>& state, ShaBlock<Word> w) {
    auto [a, b, c, d, e] = state;
    WARPSEAL_UNROLL
    for (unsigned t = 0; t < 80; ++t) {
      Word& word = w[t % 16];
      if (t >= 16)
        word = rotate_left(w[(t - 3) % 16] ^ w[(t - 8) % 16] ^ w[(t - 14) % 16] ^ word, 1);
      const Word mixed = t < 20   ? (d ^ (b & (c ^ d))) + 0x5a827999U
                         : t < 40 ? (b ^ c ^ d) + 0x6ed9eba1U
                         : t < 60 ? ((b & c) | (d & (b | c))) + 0x8f1bbcdcU
                                  : (b ^ c ^ d) + 0xca62c1d6U;
      const Word next = rotate_left(a, 5) + mixed + e + word;
      e = d;
      d = c;
      c = rotate_left(b, 30);
      b = a;
      a = next;
    }
    state = {state[0] + a, state[1] + b, state[2] + c, state[3] + d, state[4] + e};
  }
};

// The first 32 bits after the point of the `degree`th roots of the first primes.
template <size_t Count>
constexpr std::array<uint32_t, Count> prime_root_fractions(unsigned degree) {
  std::array<uint32_t, Count> fractions{};
  for (size_t found = 0, number = 2; found < Count; ++number) {
    size_t divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor != number) continue;
    uint64_t root = 0;
    for (uint64_t bit = uint64_t{1} << 36; bit != 0; bit >>= 1) {
      __uint128_t power = 1;
      for (unsigned i = 0; i < degree; ++i) power *= root | bit;
      if (power <= __uint128_t{number} << (32 * degree)) root |= bit;
    }
    fractions[found++] = static_cast<uint32_t>(root);
  }
  return fractions;
}

struct Sha256 {
  static constexpr unsigned kWords = 8;

  static constexpr std::array<uint32_t, kWords> initial() {
    constexpr auto kInitial = prime_root_fractions<kWords>(2);
    return kInitial;
  }

  WARPSEAL_PORTABLE static void compress(std::array<uint32_t, kWords>& state, ShaBlock<> w) {
    constexpr auto kConstants = prime_root_fractions<64>(3);
    auto [a, b, c, d, e, f, g, h] = state;
    WARPSEAL_UNROLL
    for (unsigned t = 0; t < 64; ++t) {
      if (t >= 16) {
        const uint32_t far = w[(t - 15) % 16];
        const uint32_t near = w[(t - 2) % 16];
        w[t % 16] += (rotate_right(far, 7) ^ rotate_right(far, 18) ^ far >> 3) + w[(t - 7) % 16] +
                     (rotate_right(near, 17) ^ rotate_right(near, 19) ^ near >> 10);
      }
      const uint32_t first = h + (rotate_right(e, 6) ^ rotate_right(e, 11) ^ rotate_right(e, 25)) +
                             (g ^ (e & (f ^ g))) + kConstants[t] + w[t % 16];
      const uint32_t second = (rotate_right(a, 2) ^ rotate_right(a, 13) ^ rotate_right(a, 22)) +
                              ((a & b) | (c & (a | b)));
      h = g;
      g = f;
      f = e;
      e = d + first;
      d = c;
      c = b;
      b = a;
      a = first + second;
    }
    state = {state[0] + a, state[1] + b, state[2] + c, state[3] + d,
             state[4] + e, state[5] + f, state[6] + g, state[7] + h};
  }
};

}  // namespace warpseal
