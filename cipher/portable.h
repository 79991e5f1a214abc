// What lets one round function compile for both the host and the device.
#pragma once

#include <array>
#include <cstdint>

#ifdef __CUDACC__
#define WARPSEAL_PORTABLE __host__ __device__ __forceinline__
#else
#define WARPSEAL_PORTABLE inline
#endif

#ifdef __CUDA_ARCH__
#define WARPSEAL_UNROLL _Pragma("unroll")
#define WARPSEAL_KEEP_LOOP _Pragma("unroll 1")
#else
#define WARPSEAL_UNROLL
#define WARPSEAL_KEEP_LOOP
#endif

namespace warpseal {

// Sixteen bytes as four words. Each user says in which byte order.
struct alignas(16) Block {
  std::array<uint32_t, 4> words;

  WARPSEAL_PORTABLE constexpr uint32_t& operator[](unsigned i) { return words[i]; }
  WARPSEAL_PORTABLE constexpr uint32_t operator[](unsigned i) const { return words[i]; }
};

WARPSEAL_PORTABLE constexpr Block operator^(const Block& a, const Block& b) {
  return {a[0] ^ b[0], a[1] ^ b[1], a[2] ^ b[2], a[3] ^ b[3]};
}

// `bits` is 1 to 31.
WARPSEAL_PORTABLE constexpr uint32_t rotate_left(uint32_t word, unsigned bits) {
  return word << bits | word >> (32 - bits);
}

WARPSEAL_PORTABLE constexpr uint32_t byte_of(uint32_t word, unsigned index) {
  return word >> (8 * index) & 0xff;
}

WARPSEAL_PORTABLE uint32_t swap_bytes(uint32_t word) {
#ifdef __CUDA_ARCH__
  return __byte_perm(word, 0, 0x0123);
#else
  return __builtin_bswap32(word);
#endif
}

WARPSEAL_PORTABLE Block swap_bytes(const Block& block) {
  return {swap_bytes(block[0]), swap_bytes(block[1]), swap_bytes(block[2]), swap_bytes(block[3])};
}

}  // namespace warpseal
