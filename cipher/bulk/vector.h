// 512-bit vectors, for files that are compiled for AVX-512.
#pragma once

// GCC 12 takes its own headers' "undefined" vectors for mistakes.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "cipher/bulk/avx512.h"

namespace warpseal::bulk::avx512 {

using Words = uint32_t __attribute__((vector_size(64)));
using Quad = std::array<Words, 4>;
inline constexpr size_t kLanes = 16;
inline constexpr size_t kVectorBytes = sizeof(Words);

inline __m512i raw(Words words) {
  return reinterpret_cast<__m512i>(words);
}

inline Words words(__m512i vector) {
  return reinterpret_cast<Words>(vector);
}

inline Words swap_each_word(Words x) {
  const __m512i order = _mm512_set4_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203);
  return words(_mm512_shuffle_epi8(raw(x), order));
}

// Transposes the 4 x 4 words in each quarter of the vectors.
inline Quad transpose_words(const Quad& rows) {
  const __m512i low01 = _mm512_unpacklo_epi32(raw(rows[0]), raw(rows[1]));
  const __m512i high01 = _mm512_unpackhi_epi32(raw(rows[0]), raw(rows[1]));
  const __m512i low23 = _mm512_unpacklo_epi32(raw(rows[2]), raw(rows[3]));
  const __m512i high23 = _mm512_unpackhi_epi32(raw(rows[2]), raw(rows[3]));
  return {words(_mm512_unpacklo_epi64(low01, low23)), words(_mm512_unpackhi_epi64(low01, low23)),
          words(_mm512_unpacklo_epi64(high01, high23)),
          words(_mm512_unpackhi_epi64(high01, high23))};
}

// Transposes the 4 x 4 quarters.
inline Quad transpose_quarters(const Quad& rows) {
  const __m512i low01 = _mm512_shuffle_i32x4(raw(rows[0]), raw(rows[1]), 0x44);
  const __m512i high01 = _mm512_shuffle_i32x4(raw(rows[0]), raw(rows[1]), 0xee);
  const __m512i low23 = _mm512_shuffle_i32x4(raw(rows[2]), raw(rows[3]), 0x44);
  const __m512i high23 = _mm512_shuffle_i32x4(raw(rows[2]), raw(rows[3]), 0xee);
  return {words(_mm512_shuffle_i32x4(low01, low23, 0x88)),
          words(_mm512_shuffle_i32x4(low01, low23, 0xdd)),
          words(_mm512_shuffle_i32x4(high01, high23, 0x88)),
          words(_mm512_shuffle_i32x4(high01, high23, 0xdd))};
}

// From 64 bytes of each of 16 lanes to 16 words of all lanes, or back.
using Square = std::array<Words, kLanes>;

inline void transpose(Square& square) {
  std::array<Quad, 4> quads;
  WARPSEAL_UNROLL
  for (unsigned i = 0; i < 4; ++i) {
    quads[i] =
        transpose_words({square[4 * i], square[4 * i + 1], square[4 * i + 2], square[4 * i + 3]});
  }
  WARPSEAL_UNROLL
  for (unsigned i = 0; i < 4; ++i) {
    const Quad rows = transpose_quarters({quads[0][i], quads[1][i], quads[2][i], quads[3][i]});
    WARPSEAL_UNROLL
    for (unsigned j = 0; j < 4; ++j) square[4 * j + i] = rows[j];
  }
}

// The four counter blocks for the 64 bytes from `at`.
class Counters {
 public:
  explicit Counters(const Block& first)
      : first_(swap_each_word(words(_mm512_broadcast_i32x4(
                   _mm_load_si128(reinterpret_cast<const __m128i*>(&first))))) +
               Words{0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3}) {}

  Words operator()(size_t at) const {
    const auto blocks = static_cast<int>(at / sizeof(Block));
    return swap_each_word(first_ + words(_mm512_maskz_set1_epi32(0x8888, blocks)));
  }

 private:
  Words first_;
};

// These touch only those of the 64 bytes from `at` that lie within the text.
inline __mmask64 bytes_within(Text text, size_t at) {
  if (at >= text.size()) return 0;
  return text.size() - at >= kVectorBytes ? ~__mmask64{0}
                                          : (__mmask64{1} << (text.size() - at)) - 1;
}

inline Words load_within(Text text, size_t at) {
  return words(_mm512_maskz_loadu_epi8(bytes_within(text, at), text.data() + at));
}

inline void store_within(Text text, size_t at, Words value) {
  _mm512_mask_storeu_epi8(text.data() + at, bytes_within(text, at), raw(value));
}

inline void xor_within(Text text, size_t at, Words keystream) {
  if (at < text.size()) store_within(text, at, load_within(text, at) ^ keystream);
}

}  // namespace warpseal::bulk::avx512
