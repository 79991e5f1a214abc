#pragma once

#include <cstdint>

#include "pipeline/engine/job.h"

namespace warpseal {

// As big-endian numbers. An IV of 8 bytes is `low` alone.
struct Iv {
  uint64_t high;
  uint64_t low;
};

// Which key of an SA a packet is under, for the suites with epochs (docs/ciphers.md).
struct Epoch {
  static constexpr uint64_t kMaxNumber = UINT64_MAX >> kEpochIndexBits;

  uint64_t run;
  uint64_t number;

  static Epoch of(Iv iv) { return {iv.high, iv.low >> kEpochIndexBits}; }
  Iv iv(uint32_t index) const { return {run, number << kEpochIndexBits | index}; }
  // When the numbers run out, the next run begins.
  Epoch next() const { return number == kMaxNumber ? Epoch{run + 1, 0} : Epoch{run, number + 1}; }
  bool operator==(const Epoch&) const = default;
};

}  // namespace warpseal
