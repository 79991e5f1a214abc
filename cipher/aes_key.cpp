#include <cstring>

#include "cipher/aes.h"
#include "cipher/secret.h"

namespace warpseal::aes {

void expand_words(std::span<uint32_t> words, unsigned key_words, uint8_t (*sbox)(uint8_t)) {
  const auto substitute_word = [sbox](uint32_t word) {
    uint32_t result = 0;
    for (unsigned i = 0; i < 4; ++i) {
      result |= uint32_t{sbox(static_cast<uint8_t>(byte_of(word, i)))} << (8 * i);
    }
    return result;
  };
  uint8_t round_constant = 1;
  for (unsigned i = key_words; i < words.size(); ++i) {
    uint32_t previous = words[i - 1];
    if (i % key_words == 0) {
      previous = substitute_word(rotate_right(previous, 8)) ^ round_constant;
      round_constant = gf256::multiply(round_constant, 2, kModulus);
    } else if (key_words == 8 && i % key_words == 4) {
      previous = substitute_word(previous);
    }
    words[i] = words[i - key_words] ^ previous;
  }
}

void expand_key(std::span<const uint8_t> key, Key& expanded) {
  const auto key_words = static_cast<unsigned>(key.size() / 4);
  expanded.rounds = key_words + 6;
  Wiped<std::array<uint32_t, 4 * (kMaxRounds + 1)>> words;
  std::memcpy(words.value.data(), key.data(), key.size());
  expand_words(std::span(words.value).first(4 * (expanded.rounds + 1)), key_words, substitute);
  std::memcpy(expanded.round_keys.data(), words.value.data(), sizeof words.value);
}

void invert_key(const Key& key, Key& inverted) {
  inverted.rounds = key.rounds;
  for (uint32_t round = 0; round <= key.rounds; ++round) {
    inverted.round_keys[round] = key.round_keys[key.rounds - round];
    if (round == 0 || round == key.rounds) continue;
    // MixColumns four times is the identity.
    for (uint32_t& column : inverted.round_keys[round].words) {
      column = mix_column(mix_column(mix_column(column)));
    }
  }
}

}  // namespace warpseal::aes
