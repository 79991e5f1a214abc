// What the routines that work on whole packets on the CPU have in common.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace warpseal::bulk {

using Text = std::span<uint8_t>;

// One packet for CBC. The IV lies just before the text, whose size is a multiple of 16.
template <class Key>
struct Chain {
  const Key* key;
  Text text;
};

// An instruction set. Each needs what those before it need.
enum class Path : uint8_t { kPortable, kAvx512, kAvx512Gfni };

std::string_view name_of(Path path);
Path best_path();

}  // namespace warpseal::bulk
