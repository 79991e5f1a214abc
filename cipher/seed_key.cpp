#include "cipher/secret.h"
#include "cipher/seed.h"

namespace warpseal::seed {

void expand_key(std::span<const uint8_t> key, Key& expanded) {
  Wiped<std::array<uint32_t, 4>> words;
  read_words(key, words.value);
  auto& [a, b, c, d] = words.value;
  const auto rotate = [](uint32_t& high, uint32_t& low, int left) {
    const uint64_t both = std::rotl(uint64_t{high} << 32 | low, left);
    high = static_cast<uint32_t>(both >> 32);
    low = static_cast<uint32_t>(both);
  };
  for (unsigned round = 0; round < kRounds; ++round) {
    const uint32_t constant = std::rotl(0x9e3779b9U, static_cast<int>(round));
    const unsigned mirrored = kRounds - 1 - round;
    for (const unsigned i : {0, 1}) {
      expanded.encrypting[round / 2][round % 2 * 2 + i] =
          expanded.decrypting[mirrored / 2][mirrored % 2 * 2 + i] = g_by_table(
              ComputedLookup<table_entry>{}, i == 0 ? a + c - constant : b - d + constant);
    }
    if (round % 2 == 0) {
      rotate(a, b, -8);
    } else {
      rotate(c, d, 8);
    }
  }
}

}  // namespace warpseal::seed
