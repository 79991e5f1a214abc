// One block in each lane, and no tables: both S-boxes are affine images of an inversion.
#include "cipher/bulk/vector.h"

namespace warpseal::bulk::avx512 {
namespace {

// GFNI inverts in AES's field. SEED's maps onto it by taking x to a root of SEED's polynomial.
constexpr uint8_t evaluate(uint32_t polynomial, uint8_t at) {
  uint8_t value = 0;
  for (int bit = 8; bit >= 0; --bit) {
    value = gf256::multiply(value, at, aes::kModulus) ^ (polynomial >> bit & 1);
  }
  return value;
}

constexpr uint8_t kRoot = [] {
  uint8_t root = 2;
  while (evaluate(seed::kModulus, root) != 0) ++root;
  return root;
}();

constexpr uint64_t matrix_after_inversion(unsigned box) {
  return gf256::matrix_of([box](uint8_t inverse) {
    const uint8_t mapped = gf256::invert(inverse, aes::kModulus);
    uint8_t x = 0;
    while (evaluate(x, kRoot) != mapped) ++x;
    return seed::substitute(box, x) ^ seed::substitute(box, 0);
  });
}

constexpr uint64_t kIntoAesField = gf256::matrix_of([](uint8_t x) { return evaluate(x, kRoot); });
// Enumerators, since clang's analyzer would work a constant's value out again at each use.
enum : uint64_t { kMatrix0 = matrix_after_inversion(0), kMatrix1 = matrix_after_inversion(1) };
constexpr int kConstant0 = seed::substitute(0, 0);
constexpr int kConstant1 = seed::substitute(1, 0);

constexpr auto kG = [](Words x) {
  const __m512i mapped = _mm512_gf2p8affine_epi64_epi8(raw(x), _mm512_set1_epi64(kIntoAesField), 0);
  const __m512i s0 =
      _mm512_gf2p8affineinv_epi64_epi8(mapped, _mm512_set1_epi64(kMatrix0), kConstant0);
  const __m512i s1 =
      _mm512_gf2p8affineinv_epi64_epi8(mapped, _mm512_set1_epi64(kMatrix1), kConstant1);
  return seed::spread(words(_mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa, s0, s1)));
};

// Each G waits for the one before, so several groups of 16 blocks take turns. `key(group, i)` is
// word i of that group's round keys.
template <size_t Groups, class KeyWord>
[[gnu::always_inline]] inline void crypt(std::array<Quad, Groups>& groups, const KeyWord& key) {
  for (unsigned i = 0; i < 2 * seed::kRounds; i += 4) {
    WARPSEAL_UNROLL
    for (size_t g = 0; g < Groups; ++g) seed::run_round<0>(groups[g], key(g, i), key(g, i + 1), kG);
    WARPSEAL_UNROLL
    for (size_t g = 0; g < Groups; ++g)
      seed::run_round<1>(groups[g], key(g, i + 2), key(g, i + 3), kG);
  }
  for (Quad& blocks : groups) blocks = {blocks[2], blocks[3], blocks[0], blocks[1]};
}

Quad swap_all_words(const Quad& q) {
  return {swap_each_word(q[0]), swap_each_word(q[1]), swap_each_word(q[2]), swap_each_word(q[3])};
}

constexpr size_t kGroupBytes = kLanes * sizeof(Block);
constexpr size_t kMaxGroups = 3;
constexpr size_t kChunkBytes = kMaxGroups * kGroupBytes;

// Runs the chunk at `from` under one key. `input(at)` gives 64 bytes of blocks, and
// `output(at, blocks)` gets them back, the last first.
template <size_t Groups = kMaxGroups, class Input, class Output>
void crypt_chunk(const seed::RoundKeys& keys, size_t from, size_t size, const Input& input,
                 const Output& output) {
  if constexpr (Groups > 1) {
    if (size - from <= (Groups - 1) * kGroupBytes) {
      return crypt_chunk<Groups - 1>(keys, from, size, input, output);
    }
  }
  std::array<Quad, Groups> groups;
  WARPSEAL_UNROLL
  for (size_t g = 0; g < Groups; ++g) {
    const size_t at = from + g * kGroupBytes;
    groups[g] = transpose_words(
        swap_all_words(Quad{input(at), input(at + 64), input(at + 128), input(at + 192)}));
  }
  crypt(groups, [&](size_t /*group*/, unsigned i) { return Words{} + keys[i / 4][i % 4]; });
  WARPSEAL_UNROLL
  for (size_t done = 1; done <= Groups; ++done) {
    const Quad blocks = swap_all_words(transpose_words(groups[Groups - done]));
    for (size_t i = 4; i-- > 0;) output(from + (Groups - done) * kGroupBytes + i * 64, blocks[i]);
  }
}

// Each lane has a chain and a key of its own.
template <size_t Groups>
void encrypt_chains(std::span<const SeedChain> chains) {
  const auto chain = [&](size_t group, size_t lane) {
    const size_t index = group * kLanes + lane;
    return index < chains.size() ? chains[index]
                                 : SeedChain{chains[0].key, chains[0].text.first(0)};
  };
  std::array<std::array<Square, 2>, Groups> keys;
  std::array<Quad, Groups> state{};
  size_t longest = 0;
  for (size_t g = 0; g < Groups; ++g) {
    Square ivs;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const auto [key, text] = chain(g, lane);
      if (text.size() > longest) longest = text.size();
      for (const size_t half : {0, 1}) {
        keys[g][half][lane] = words(_mm512_loadu_si512(&key->encrypting[4 * half]));
      }
      ivs[lane] = load_within({text.data() - sizeof(Block), sizeof(Block)}, 0);
    }
    for (Square* square : {&keys[g][0], &keys[g][1], &ivs}) transpose(*square);
    state[g] = swap_all_words(Quad{ivs[0], ivs[1], ivs[2], ivs[3]});
  }

  std::array<Square, Groups> texts;
  for (size_t at = 0; at < longest; at += kVectorBytes) {
    for (size_t g = 0; g < Groups; ++g) {
      for (size_t lane = 0; lane < kLanes; ++lane) {
        texts[g][lane] = swap_each_word(load_within(chain(g, lane).text, at));
      }
      transpose(texts[g]);
    }
    for (size_t word = 0; word < kLanes && at + 4 * word < longest; word += 4) {
      WARPSEAL_UNROLL
      for (size_t i = 0; i < 4 * Groups; ++i) state[i / 4][i % 4] ^= texts[i / 4][word + i % 4];
      crypt(state, [&](size_t g, unsigned i) { return keys[g][i / kLanes][i % kLanes]; });
      WARPSEAL_UNROLL
      for (size_t i = 0; i < 4 * Groups; ++i) texts[i / 4][word + i % 4] = state[i / 4][i % 4];
    }
    for (size_t g = 0; g < Groups; ++g) {
      transpose(texts[g]);
      for (size_t lane = 0; lane < kLanes; ++lane) {
        store_within(chain(g, lane).text, at, swap_each_word(texts[g][lane]));
      }
    }
  }
  explicit_bzero(&keys, sizeof keys);
}

}  // namespace

void seed_ctr(const seed::Key& key, const Block& counter, Text text) {
  const Counters counters(counter);
  for (size_t from = 0; from < text.size(); from += kChunkBytes) {
    crypt_chunk(key.encrypting, from, text.size(), counters,
                [&](size_t at, Words keystream) { xor_within(text, at, keystream); });
  }
}

void seed_cbc_encrypt(std::span<const SeedChain> chains) {
  while (chains.size() > kLanes) {
    const size_t count = chains.size() < 2 * kLanes ? chains.size() : 2 * kLanes;
    encrypt_chains<2>(chains.first(count));
    chains = chains.subspan(count);
  }
  if (!chains.empty()) encrypt_chains<1>(chains);
}

// From the end, so that the ciphertext before each block is still there.
void seed_cbc_decrypt(const SeedChain& chain) {
  const Text text = chain.text;
  const Text before(text.data() - sizeof(Block), text.size());
  for (size_t chunk = (text.size() + kChunkBytes - 1) / kChunkBytes; chunk-- > 0;) {
    crypt_chunk(
        chain.key->decrypting, chunk * kChunkBytes, text.size(),
        [&](size_t at) { return load_within(text, at); },
        [&](size_t at, Words blocks) { store_within(text, at, blocks ^ load_within(before, at)); });
  }
}

}  // namespace warpseal::bulk::avx512
