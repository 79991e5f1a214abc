#include "tools/testbed/reference_pilsung.h"

#include <openssl/sha.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "common/hex.h"

namespace warpseal {
namespace {

using Sbox = std::array<uint8_t, 256>;

unsigned bit(unsigned value, unsigned index) {
  return value >> index & 1;
}

uint8_t doubled(uint8_t x) {
  return static_cast<uint8_t>(x << 1 ^ (x >> 7) * 0x1b);
}

unsigned u(unsigned choice) {
  return std::array{0x3, 0x9, 0x5, 0xc, 0x6, 0xa}[choice % 6];
}

unsigned v(unsigned choice) {
  static const auto kMasks =
      from_hex(
          "0f87472717c363331ba3532b934b8be171391db1592d994d8dd16935a95595c965a5c5f0783c1eb8"
          "5c2e9c4e8ed86c36ac5696cc66a6c6e8743ab45a9ad46aaacae472b2d2e2")
          .value();
  return kMasks[choice % 70];
}

void split(Bytes items, unsigned mask) {
  const std::vector<uint8_t> old(items.begin(), items.end());
  auto to = items.begin();
  for (const unsigned mark : {0, 1}) {
    for (size_t j = 0; j < old.size(); ++j) {
      if (bit(mask, old.size() - 1 - j) == mark) *to++ = old[j];
    }
  }
}

// From the powers of 3, each of which is the inverse of the one as far from the other end.
const Sbox& sigma() {
  static const Sbox kSigma = [] {
    Sbox powers{1};
    for (size_t i = 1; i < 256; ++i) powers[i] = powers[i - 1] ^ doubled(powers[i - 1]);
    Sbox box{0x63};
    for (size_t i = 0; i < 255; ++i) {
      box[powers[i]] = 0x63;
      for (int turn = 0; turn < 5; ++turn) box[powers[i]] ^= std::rotl(powers[255 - i], turn);
    }
    return box;
  }();
  return kSigma;
}

const std::vector<Sbox>& sboxes_by_selector() {
  static const auto kSboxes = [] {
    std::vector<Sbox> all(256);
    for (unsigned b = 0; b < 256; ++b) {
      std::array<uint8_t, 8> pi{0, 1, 2, 3, 4, 5, 6, 7};
      split(pi, v(b));
      split(Bytes(pi).first(4), u(b / 16));
      split(Bytes(pi).last(4), u(b % 16));
      for (unsigned j = 0; j < 4; ++j) {
        if (bit(b, 2 * j) + bit(b, 2 * j + 1) != 0) std::swap(pi[2 * j], pi[2 * j + 1]);
      }
      for (unsigned x = 0; x < 256; ++x) {
        for (unsigned i = 0; i < 8; ++i) all[b][x] += bit(sigma()[x], i) << pi[i];
        all[b][x] ^= 3;
      }
    }
    return all;
  }();
  return kSboxes;
}

ReferencePilsung::Sixteen pbox_for(const ReferencePilsung::Sixteen& k) {
  ReferencePilsung::Sixteen p{};
  std::iota(p.begin(), p.end(), 0);
  split(p, u(k[0] ^ k[4]) << 12 | u(k[1] ^ k[5]) << 8 | u(k[2] ^ k[6]) << 4 | u(k[3] ^ k[7]));
  const auto g = [&](unsigned j) { return 1 + bit(k[j], j); };
  for (const unsigned j : {0, 4}) {
    split(Bytes(p).subspan(2 * j, 8), g(j) << 6 | g(j + 1) << 4 | g(j + 2) << 2 | g(j + 3));
  }
  for (unsigned c = 0; c < 4; ++c) split(Bytes(p).subspan(4 * c, 4), u(k[c + 8] ^ k[c + 12]));
  for (unsigned j = 0; j < 8; ++j) {
    if (bit(k[j + 8], j) != 0) std::swap(p[2 * j], p[2 * j + 1]);
  }
  return p;
}

}  // namespace

ReferencePilsung::ReferencePilsung(ConstBytes key) {
  std::array<uint8_t, 176> w{};
  for (const size_t piece : {0, 16}) {
    std::array<uint8_t, SHA_DIGEST_LENGTH> digest{};
    SHA1(&key[piece], 16, digest.data());
    for (size_t i = 0; i < 16; ++i)
      w[piece + i] = key[piece + i] ^ digest[i] ^ (i % 4 == 3 ? 0xff : 0);
  }
  for (size_t i = 5; i < 44; ++i) {
    for (size_t j = 0; j < 4; ++j) {
      const uint8_t* before = &w[4 * (i - 1)];
      const uint8_t constant = j == 0 && i % 5 == 0 ? 1 << (i / 5 - 1) : 0;
      w[4 * i + j] =
          w[4 * (i - 5) + j] ^ constant ^ (i % 5 == 0 ? sigma()[before[(j + 1) % 4]] : before[j]);
    }
  }
  for (size_t r = 0; r <= 10; ++r) {
    std::copy_n(&w[16 * r], 16, round_keys_[r].begin());
    pboxes_[r] = pbox_for(round_keys_[r]);
  }
}

void ReferencePilsung::encrypt(const uint8_t* in, uint8_t* out) const {
  const Sbox* sboxes = sboxes_by_selector().data();
  Sixteen s{};
  for (size_t t = 0; t < 16; ++t) s[t] = in[t] ^ round_keys_[0][t];
  for (size_t r = 1; r <= 10; ++r) {
    const Sixteen& k = round_keys_[r];
    const Sixteen old = s;
    for (size_t c = 0; c < 16; c += 4) {
      uint32_t column = 0;
      for (size_t row = 0; row < 4; ++row) {
        const uint8_t from = pboxes_[r][c + row];
        column |= uint32_t{sboxes[k[from]][old[from]]} << (8 * row);
      }
      if (r < 10) {
        const uint32_t high = column & 0x80808080;
        const uint32_t twice = (column ^ high) << 1 ^ (high >> 7) * 0x1b;
        column =
            twice ^ std::rotr(twice ^ column, 8) ^ std::rotr(column, 16) ^ std::rotr(column, 24);
      }
      store_native(&s[c], column ^ load_native<uint32_t>(&k[c]));
    }
  }
  std::copy(s.begin(), s.end(), out);
}

}  // namespace warpseal
