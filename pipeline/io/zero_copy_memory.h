#pragma once

#include "common/aligned_memory.h"
#include "common/file.h"

namespace warpseal {

// Memory that memif's zero-copy clients share with their servers, which then read and write packets
// in it as a NIC does. It is one run, on huge pages where the kernel grants them. A process has one
// at a time, and it outlives those ports.
class ZeroCopyMemory {
 public:
  // `bytes` is a multiple of kHugePageBytes. Throws if memif cannot use it.
  ZeroCopyMemory(size_t bytes, bool from_hugepages);
  ~ZeroCopyMemory();
  ZeroCopyMemory(const ZeroCopyMemory&) = delete;
  ZeroCopyMemory& operator=(const ZeroCopyMemory&) = delete;

  Bytes bytes() const { return bytes_; }
  int file() const { return file_.get(); }

 private:
  FileDescriptor file_;
  Bytes reserved_;  // addresses, so that the file can begin on a huge page
  Bytes bytes_;
};

}  // namespace warpseal
