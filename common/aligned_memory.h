#pragma once

#include "common/bytes.h"

namespace warpseal {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// Zeroed anonymous memory on transparent huge pages where the kernel grants them. The GPU reaches
// scattered packets several times faster on 2 MiB pages than on 4 KiB ones.
class AlignedMemory {
 public:
  explicit AlignedMemory(size_t min_bytes);
  ~AlignedMemory();
  AlignedMemory(const AlignedMemory&) = delete;
  AlignedMemory& operator=(const AlignedMemory&) = delete;

  Bytes bytes() const { return usable_; }

 private:
  Bytes mapping_;
  Bytes usable_;
};

}  // namespace warpseal
