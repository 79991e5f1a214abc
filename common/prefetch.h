// Assembly, because GCC deletes a function or loop that does nothing but __builtin_prefetch.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpseal {

inline constexpr size_t kCacheLineBytes = 64;

inline void prefetch_to_read(const void* address) {
  asm volatile("prefetcht0 (%0)" : : "r"(address));
}

inline void prefetch_to_write(const void* address) {
  asm volatile("prefetchw (%0)" : : "r"(address));
}

inline void prefetch_to_write(const void* start, size_t bytes) {
  for (size_t at = 0; at < bytes; at += kCacheLineBytes) {
    prefetch_to_write(static_cast<const uint8_t*>(start) + at);
  }
}

}  // namespace warpseal
