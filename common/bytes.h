// Byte spans, and big-endian fields at any alignment.
#pragma once

#include <endian.h>

#include <cstdint>
#include <cstring>
#include <span>

namespace warpseal {

using Bytes = std::span<uint8_t>;
using ConstBytes = std::span<const uint8_t>;

template <class T>
T load_native(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store_native(uint8_t* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
}

inline uint16_t load_be16(const uint8_t* from) {
  return be16toh(load_native<uint16_t>(from));
}
inline uint32_t load_be32(const uint8_t* from) {
  return be32toh(load_native<uint32_t>(from));
}
inline uint64_t load_be64(const uint8_t* from) {
  return be64toh(load_native<uint64_t>(from));
}
inline void store_be16(uint8_t* to, uint16_t value) {
  store_native(to, htobe16(value));
}
inline void store_be32(uint8_t* to, uint32_t value) {
  store_native(to, htobe32(value));
}
inline void store_be64(uint8_t* to, uint64_t value) {
  store_native(to, htobe64(value));
}

constexpr size_t round_up(size_t value, size_t step) {
  return (value + step - 1) / step * step;
}

}  // namespace warpseal
