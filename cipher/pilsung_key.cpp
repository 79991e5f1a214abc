#include <algorithm>
#include <numeric>

#include "cipher/pilsung.h"
#include "cipher/secret.h"
#include "cipher/sha.h"

namespace warpseal::pilsung {
namespace {

// The cipher's own lists of masks with half their bits set. No rule gives their order.
constexpr std::array<uint8_t, 6> kMasksOf4{0x3, 0x9, 0x5, 0xc, 0x6, 0xa};
constexpr std::array<uint8_t, 70> kMasksOf8{
    0x0f, 0x87, 0x47, 0x27, 0x17, 0xc3, 0x63, 0x33, 0x1b, 0xa3, 0x53, 0x2b, 0x93, 0x4b,
    0x8b, 0xe1, 0x71, 0x39, 0x1d, 0xb1, 0x59, 0x2d, 0x99, 0x4d, 0x8d, 0xd1, 0x69, 0x35,
    0xa9, 0x55, 0x95, 0xc9, 0x65, 0xa5, 0xc5, 0xf0, 0x78, 0x3c, 0x1e, 0xb8, 0x5c, 0x2e,
    0x9c, 0x4e, 0x8e, 0xd8, 0x6c, 0x36, 0xac, 0x56, 0x96, 0xcc, 0x66, 0xa6, 0xc6, 0xe8,
    0x74, 0x3a, 0xb4, 0x5a, 0x9a, 0xd4, 0x6a, 0xaa, 0xca, 0xe4, 0x72, 0xb2, 0xd2, 0xe2};
constexpr ByteTable kAesTable = tabulate(aes::table_entry);

constexpr uint8_t aes_sbox(uint8_t x) {
  return static_cast<uint8_t>(kAesTable[x] >> 8);
}

// Of `Count` items, moves those marked in `mask` behind the others. The first has the top bit.
template <unsigned Count>
constexpr void split(uint8_t* items, uint32_t mask) {
  std::array<uint8_t, Count> sorted{};
  std::array<unsigned, 2> next{0, Count / 2};
  for (unsigned i = 0; i < Count; ++i) sorted[next[mask >> (Count - 1 - i) & 1]++] = items[i];
  std::copy(sorted.begin(), sorted.end(), items);
}

constexpr uint32_t mask_of_2(bool swaps) {
  return swaps ? 2 : 1;
}

constexpr uint32_t mask_of_4(unsigned choice) {
  return kMasksOf4[choice % kMasksOf4.size()];
}

constexpr Sboxes make_sboxes() {
  Sboxes all{};
  for (unsigned b = 0; b < 256; ++b) {
    std::array<uint8_t, 8> bits{0, 1, 2, 3, 4, 5, 6, 7};
    split<8>(bits.data(), kMasksOf8[b % kMasksOf8.size()]);
    split<4>(bits.data(), mask_of_4(b / 16));
    split<4>(&bits[4], mask_of_4(b % 16));
    for (unsigned j = 0; j < 8; j += 2) split<2>(&bits[j], mask_of_2((b >> j & 3) != 0));
    for (unsigned x = 0; x < 256; ++x) {
      const unsigned substituted = aes_sbox(static_cast<uint8_t>(x));
      unsigned moved = 3;
      for (unsigned i = 0; i < 8; ++i) moved ^= (substituted >> i & 1) << bits[i];
      all[256 * b + x] = static_cast<uint8_t>(moved);
    }
  }
  return all;
}

// Each S-box without its inversion and its constant.
const std::array<uint64_t, 256>& sbox_matrices() {
  static const auto kMatrices = [] {
    std::array<uint64_t, 256> matrices{};
    for (unsigned b = 0; b < 256; ++b) {
      const uint8_t* sbox = &sboxes()[256 * b];
      matrices[b] = gf256::matrix_of(
          [&](uint8_t x) { return sbox[gf256::invert(x, aes::kModulus)] ^ sbox[0]; });
    }
    return matrices;
  }();
  return kMatrices;
}

void choose_places(Round& round) {
  const auto k = [&](unsigned t) { return byte_of(round.key[t / 4], t % 4); };
  auto& places = round.places;
  std::iota(places.begin(), places.end(), 0);
  uint32_t of_columns = 0;
  for (unsigned c = 0; c < 4; ++c) of_columns = of_columns << 4 | mask_of_4(k(c) ^ k(c + 4));
  split<16>(places.data(), of_columns);
  uint32_t of_pairs = 0;
  for (unsigned j = 0; j < 8; ++j) of_pairs = of_pairs << 2 | mask_of_2((k(j) >> j & 1) != 0);
  split<8>(places.data(), of_pairs >> 8);
  split<8>(&places[8], of_pairs & 0xff);
  for (unsigned c = 0; c < 4; ++c) split<4>(&places[4 * c], mask_of_4(k(c + 8) ^ k(c + 12)));
  for (unsigned j = 0; j < 8; ++j) split<2>(&places[2 * j], mask_of_2((k(j + 8) >> j & 1) != 0));

  round.selectors = {};
  for (unsigned t = 0; t < 16; ++t) {
    const uint32_t within_half = places[t] % 8;
    const uint32_t between_halves = t % 4 + places[t] / 8 * 4;
    round.selectors[t / 4] |= (within_half | between_halves << 16) << (t % 4 * 4);
  }
}

void slice(const Round& round, bool mixes, SlicedRound& sliced) {
  const Block key = diffuse(round, substitute(sboxes().data(), round.key, {}), mixes) ^ round.key;
  const auto& matrices = sbox_matrices();
  for (unsigned i = 0; i < 16; ++i) {
    const unsigned t = transposed(i);
    sliced.matrices[i] = matrices[byte_of(round.key[t / 4], t % 4)];
    sliced.places[i] = static_cast<uint8_t>(transposed(round.places[t]));
    sliced.key[i] = static_cast<uint8_t>(byte_of(key[t / 4], t % 4));
  }
  std::copy_n(sliced.places.begin(), 4, &sliced.places[16]);
}

// XORs into `words` the model's hash of their 16 bytes: SHA-1, with every fourth byte complemented.
void whiten(std::span<uint32_t> words) {
  Wiped<ShaBlock<>> block;
  for (unsigned i = 0; i < 4; ++i) block.value[i] = swap_bytes(words[i]);
  block.value[4] = 0x80000000;
  block.value[15] = 128;
  Wiped<decltype(Sha1::initial())> digest;
  digest.value = Sha1::initial();
  Sha1::compress(digest.value, block.value);
  for (unsigned i = 0; i < 4; ++i) words[i] ^= swap_bytes(digest.value[i] ^ 0xff);
}

}  // namespace

const Sboxes& sboxes() {
  // Through a pointer, so that the compiler does not spend seconds on it.
  Sboxes (*const volatile make)() = make_sboxes;
  static const Sboxes kSboxes = make();
  return kSboxes;
}

void expand_key(std::span<const uint8_t> key, Key& expanded) {
  Wiped<std::array<uint32_t, 4 * (kRounds + 1)>> words;
  std::memcpy(words.value.data(), key.data(), key.size());
  whiten(words.value);
  whiten(std::span(words.value).subspan(4));
  aes::expand_words(words.value, 5, aes_sbox);

  std::memcpy(&expanded.whitening, words.value.data(), sizeof(Block));
  for (unsigned i = 0; i < kRounds; ++i) {
    std::memcpy(&expanded.rounds[i].key, &words.value[4 * (i + 1)], sizeof(Block));
    choose_places(expanded.rounds[i]);
    slice(expanded.rounds[i], i + 1 < kRounds, expanded.sliced[i]);
  }
}

}  // namespace warpseal::pilsung
