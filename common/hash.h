#pragma once

#include <cstdint>

namespace warpseal {

// Each bit of the result depends on every bit of the input (SplitMix64's finaliser).
constexpr uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace warpseal
