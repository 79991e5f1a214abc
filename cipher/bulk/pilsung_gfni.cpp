// GFNI takes one matrix for each eight bytes, so eight blocks lie across two vectors, with each of
// their 16 places in a 64-bit lane of its own: rows 0 and 1 in one vector, rows 2 and 3 in the
// other.
#include "cipher/bulk/vector.h"

namespace warpseal::bulk::avx512 {
namespace {

using Pair = std::array<Words, 2>;
using ByteOrder = std::array<uint8_t, sizeof(Pair)>;

constexpr size_t kPairsAtOnce = 4;

constexpr ByteOrder make_order(bool slicing) {
  ByteOrder order{};
  for (unsigned in_blocks = 0; in_blocks < order.size(); ++in_blocks) {
    const unsigned in_slices = 8 * pilsung::transposed(in_blocks % 16) + in_blocks / 16;
    order[slicing ? in_slices : in_blocks] = static_cast<uint8_t>(slicing ? in_blocks : in_slices);
  }
  return order;
}

constexpr ByteOrder kSlicing = make_order(true);
constexpr ByteOrder kUnslicing = make_order(false);

Pair reorder(const Pair& pair, const ByteOrder& order) {
  const auto half = [&](size_t at) {
    return words(
        _mm512_permutex2var_epi8(raw(pair[0]), _mm512_loadu_si512(&order[at]), raw(pair[1])));
  };
  return {half(0), half(kVectorBytes)};
}

// Each of eight bytes in a 64-bit lane.
__m512i widen(const uint8_t* bytes) {
  return _mm512_cvtepu8_epi64(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes)));
}

Words widen_and_fill(const uint8_t* bytes) {
  return words(_mm512_shuffle_epi8(widen(bytes), _mm512_set4_epi32(0x08080808, 0x08080808, 0, 0)));
}

template <bool Mixes>
[[gnu::always_inline]] inline void run_round(const pilsung::SlicedRound& round,
                                             std::array<Pair, kPairsAtOnce>& pairs) {
  const __m512i upper_matrices = _mm512_loadu_si512(round.matrices.data());
  const __m512i lower_matrices = _mm512_loadu_si512(&round.matrices[8]);
  const Pair key{widen_and_fill(round.key.data()), widen_and_fill(&round.key[8])};
  Quad places;
  for (unsigned row = 0; row < 4; ++row) places[row] = words(widen(&round.places[4 * row]));

  WARPSEAL_UNROLL
  for (size_t i = 0; i < kPairsAtOnce; ++i) {
    Pair& pair = pairs[i];
    const __m512i upper = _mm512_gf2p8affineinv_epi64_epi8(raw(pair[0]), upper_matrices, 0);
    const __m512i lower = _mm512_gf2p8affineinv_epi64_epi8(raw(pair[1]), lower_matrices, 0);
    // That row and the next, after the permutation.
    const auto rows = [&](unsigned row) {
      return words(_mm512_permutex2var_epi64(upper, raw(places[row]), lower));
    };
    if constexpr (Mixes) {
      const auto doubled = [](Words x) {
        return words(_mm512_gf2p8mul_epi8(raw(x), _mm512_set1_epi8(2)));
      };
      const Pair sums{rows(0) ^ rows(1), rows(2) ^ rows(3)};
      pair = {doubled(sums[0]) ^ rows(1) ^ sums[1] ^ key[0],
              doubled(sums[1]) ^ rows(3) ^ sums[0] ^ key[1]};
    } else {
      pair = {rows(0) ^ key[0], rows(2) ^ key[1]};
    }
  }
}

}  // namespace

void pilsung_ctr(const pilsung::Key& key, const Block& counter, Text text) {
  const Counters counters(counter);
  const Words whitening = words(
      _mm512_broadcast_i32x4(_mm_load_si128(reinterpret_cast<const __m128i*>(&key.whitening))));
  for (size_t from = 0; from < text.size(); from += kPairsAtOnce * sizeof(Pair)) {
    std::array<Pair, kPairsAtOnce> pairs;
    WARPSEAL_UNROLL
    for (size_t i = 0; i < kPairsAtOnce; ++i) {
      const size_t at = from + i * sizeof(Pair);
      pairs[i] =
          reorder({counters(at) ^ whitening, counters(at + kVectorBytes) ^ whitening}, kSlicing);
    }
    for (unsigned round = 0; round + 1 < pilsung::kRounds; ++round) {
      run_round<true>(key.sliced[round], pairs);
    }
    run_round<false>(key.sliced.back(), pairs);
    WARPSEAL_UNROLL
    for (size_t i = 0; i < kPairsAtOnce; ++i) {
      const Pair keystream = reorder(pairs[i], kUnslicing);
      xor_within(text, from + i * sizeof(Pair), keystream[0]);
      xor_within(text, from + i * sizeof(Pair) + kVectorBytes, keystream[1]);
    }
  }
}

}  // namespace warpseal::bulk::avx512
