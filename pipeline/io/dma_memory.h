#pragma once

#include <optional>
#include <string>

#include "common/aligned_memory.h"

namespace warpseal {

// One run of memory, on large pages, that DPDK has mapped for the NICs. It comes from DPDK's
// hugepages, or without them from transparent huge pages lent to DPDK as a heap.
class DmaMemory {
 public:
  // `bytes` is a multiple of kHugePageBytes.
  DmaMemory(size_t bytes, int socket);
  ~DmaMemory();
  DmaMemory(const DmaMemory&) = delete;
  DmaMemory& operator=(const DmaMemory&) = delete;

  // Whether that much could be had now.
  static bool has_room(size_t bytes, int socket);

  Bytes bytes() const { return bytes_; }

 private:
  std::optional<AlignedMemory> lent_;
  std::string heap_;
  Bytes bytes_;
};

}  // namespace warpseal
