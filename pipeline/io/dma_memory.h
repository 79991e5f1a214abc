#pragma once

#include <optional>
#include <string>

#include "pipeline/io/zero_copy_memory.h"

namespace warpseal {

// One run of memory, on large pages, that DPDK has mapped for the NICs. It comes from DPDK's
// hugepages, or without them from transparent huge pages lent to DPDK as a heap. Memory that is
// shared with memif's servers is always lent.
class DmaMemory {
 public:
  // `bytes` is a multiple of kHugePageBytes.
  DmaMemory(size_t bytes, int socket, bool is_shared = false);
  ~DmaMemory();
  DmaMemory(const DmaMemory&) = delete;
  DmaMemory& operator=(const DmaMemory&) = delete;

  // Whether that much could be had now.
  static bool has_room(size_t bytes, int socket);

  Bytes bytes() const { return bytes_; }
  bool is_shared() const { return shared_.has_value(); }

 private:
  std::optional<AlignedMemory> private_;
  std::optional<ZeroCopyMemory> shared_;
  Bytes lent_;  // one of those two, or none
  std::string heap_;
  Bytes bytes_;
};

}  // namespace warpseal
