// Arithmetic modulo 2^130 - 5 (RFC 8439 section 2.5), for host and device, without branches.
#pragma once

#include "cipher/portable.h"

namespace warpseal::poly1305 {

// Five limbs of 26 bits, least significant first. A limb may run over.
using Number = std::array<uint32_t, 5>;
inline constexpr uint32_t kLimbMask = (1U << 26) - 1;

// `top` is bit 128.
WARPSEAL_PORTABLE Number from_block(const Block& b, uint32_t top) {
  return {b[0] & kLimbMask, (b[0] >> 26 | b[1] << 6) & kLimbMask,
          (b[1] >> 20 | b[2] << 12) & kLimbMask, (b[2] >> 14 | b[3] << 18) & kLimbMask,
          b[3] >> 8 | top << 24};
}

WARPSEAL_PORTABLE Number clamped(const Block& r) {
  return from_block({r[0] & 0x0fffffff, r[1] & 0x0ffffffc, r[2] & 0x0ffffffc, r[3] & 0x0ffffffc},
                    0);
}

WARPSEAL_PORTABLE Number add(const Number& a, const Number& b) {
  return {a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]};
}

// Limbs below 2^28 in, and at most a little over 2^26 out.
WARPSEAL_PORTABLE Number multiply(const Number& a, const Number& b) {
  Number product{};
  uint64_t carry = 0;
  WARPSEAL_UNROLL
  for (unsigned limb = 0; limb < 5; ++limb) {
    WARPSEAL_UNROLL
    for (unsigned i = 0; i < 5; ++i) {
      carry += uint64_t{a[i]} * (b[(limb + 5 - i) % 5] * (i > limb ? 5 : 1));  // 2^130 = 5
    }
    product[limb] = static_cast<uint32_t>(carry) & kLimbMask;
    carry >>= 26;
  }
  carry = product[0] + 5 * carry;
  product[0] = static_cast<uint32_t>(carry) & kLimbMask;
  product[1] += static_cast<uint32_t>(carry >> 26);
  return product;
}

// Reduces `sum`, whose limbs are below 3 * 2^30, and adds `mask`.
WARPSEAL_PORTABLE Block finish(Number sum, const Block& mask) {
  const auto carry_through = [](Number& number, uint32_t carry) {
    WARPSEAL_UNROLL
    for (unsigned i = 0; i < 5; ++i) {
      carry += number[i];
      number[i] = carry & kLimbMask;
      carry >>= 26;
    }
    return carry;
  };
  // The number is below twice the modulus once its overflow is folded in. Adding 5 then overflows
  // just if it is not below the modulus.
  const uint32_t folded = 5 * carry_through(sum, 0);
  Number probe = sum;
  carry_through(sum, folded + 5 * carry_through(probe, folded + 5));

  Block tag{};
  uint64_t carry = 0;
  WARPSEAL_UNROLL
  for (unsigned i = 0; i < 4; ++i) {
    carry += uint64_t{sum[i] >> (6 * i) | sum[i + 1] << (26 - 6 * i)} + mask[i];
    tag[i] = static_cast<uint32_t>(carry);
    carry >>= 32;
  }
  return tag;
}

}  // namespace warpseal::poly1305
