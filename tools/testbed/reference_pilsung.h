#pragma once

#include <array>

#include "common/bytes.h"

namespace warpseal {

// Pilsung a byte at a time, as its description has it. The tests hold it to the public model's
// vectors.
class ReferencePilsung {
 public:
  using Sixteen = std::array<uint8_t, 16>;

  // `key` has 32 bytes.
  explicit ReferencePilsung(ConstBytes key);

  void encrypt(const uint8_t* in, uint8_t* out) const;

 private:
  std::array<Sixteen, 11> round_keys_{};
  std::array<Sixteen, 11> pboxes_{};
};

}  // namespace warpseal
