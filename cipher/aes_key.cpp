#include <cstring>

#include "cipher/aes.h"

namespace warpseal::aes {
namespace {

uint32_t substitute_word(uint32_t word) {
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    result |= uint32_t{substitute(static_cast<uint8_t>(byte_of(word, i)))} << (8 * i);
  }
  return result;
}

}  // namespace

void expand_key(std::span<const uint8_t> key, Key& expanded) {
  const auto key_words = static_cast<unsigned>(key.size() / 4);
  const auto word = [&](unsigned i) -> uint32_t& { return expanded.round_keys[i / 4][i % 4]; };
  expanded.rounds = key_words + 6;
  std::memcpy(expanded.round_keys.data(), key.data(), key.size());

  uint8_t round_constant = 1;
  for (unsigned i = key_words; i < 4 * (expanded.rounds + 1); ++i) {
    uint32_t previous = word(i - 1);
    if (i % key_words == 0) {
      previous = substitute_word(rotate_left(previous, 24)) ^ round_constant;
      round_constant = gf256::multiply(round_constant, 2, kModulus);
    } else if (key_words == 8 && i % key_words == 4) {
      previous = substitute_word(previous);
    }
    word(i) = word(i - key_words) ^ previous;
  }
}

}  // namespace warpseal::aes
