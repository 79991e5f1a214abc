// Arithmetic in GF(2^8), without tables or branches on the operands.
#pragma once

#include <cstdint>

namespace warpseal::gf256 {

// `modulus` is the field polynomial with its x^8 term.
constexpr uint8_t multiply(uint8_t a, uint8_t b, uint32_t modulus) {
  uint32_t product = 0;
  uint32_t shifted = a;
  for (unsigned bit = 0; bit < 8; ++bit) {
    product ^= shifted & (0U - (b >> bit & 1U));
    shifted = shifted << 1 ^ (modulus & (0U - (shifted >> 7)));
  }
  return static_cast<uint8_t>(product);
}

// x^254: the inverse, and 0 for 0.
constexpr uint8_t invert(uint8_t x, uint32_t modulus) {
  uint8_t square = multiply(x, x, modulus);
  uint8_t inverse = square;
  for (unsigned bit = 2; bit < 8; ++bit) {
    square = multiply(square, square, modulus);
    inverse = multiply(inverse, square, modulus);
  }
  return inverse;
}

// A linear map of bytes as the GFNI instructions take it: the row of output bit 0 in the top byte.
template <class Linear>
constexpr uint64_t matrix_of(const Linear& map) {
  uint64_t matrix = 0;
  for (unsigned in = 0; in < 8; ++in) {
    const uint64_t image = map(static_cast<uint8_t>(1U << in));
    for (unsigned out = 0; out < 8; ++out) matrix |= (image >> out & 1) << (8 * (7 - out) + in);
  }
  return matrix;
}

}  // namespace warpseal::gf256
