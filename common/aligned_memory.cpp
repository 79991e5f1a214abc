#include "common/aligned_memory.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <system_error>

namespace warpseal {

AlignedMemory::AlignedMemory(size_t min_bytes) {
  const size_t size = round_up(min_bytes, kHugePageBytes);
  const size_t mapped = size + kHugePageBytes;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(),
                            fmt::format("cannot map {} MiB", size >> 20));
  }
  mapping_ = {static_cast<uint8_t*>(start), mapped};
  const auto address = reinterpret_cast<uintptr_t>(start);
  usable_ = mapping_.subspan(round_up(address, kHugePageBytes) - address, size);
  madvise(usable_.data(), size, MADV_HUGEPAGE);
  madvise(usable_.data(), size, MADV_DONTDUMP);
  std::memset(usable_.data(), 0, size);  // fault it in now, not on the data path
}

AlignedMemory::~AlignedMemory() {
  munmap(mapping_.data(), mapping_.size());
}

}  // namespace warpseal
