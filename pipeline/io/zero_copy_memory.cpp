// When a zero-copy client connects, the driver shares each of DPDK's segment lists as a region, and
// takes every buffer to be in the first. That cannot work for us:
//  - It fails on memory that is lent to DPDK, which has no file. DPDK's own memory without
//    hugepages is not aligned for huge pages, and holds our tables as well.
//  - It closes the list's one file descriptor once it has connected. A second port would send, and
//    then close, whatever has that number by then.
// So the driver is shown one list, the packet pool, and gets a descriptor of its own each time.
#include "pipeline/io/zero_copy_memory.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <rte_memory.h>
#include <rte_version.h>
#include <spdlog/spdlog.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <system_error>

#include "pipeline/io/memif_burst.h"

namespace warpseal {
namespace {

constexpr int kCollapse = 25;  // MADV_COLLAPSE, from Linux 6.1
constexpr unsigned kHugetlbOf2Mib = MFD_HUGETLB | 21U << MAP_HUGE_SHIFT;

std::atomic<const ZeroCopyMemory*> shared_memory{nullptr};
rte_memseg shared_segment;

void check_memif(size_t bytes) {
  if (rte_version_year() == 22 && rte_version_minor() < 7) {
    throw std::runtime_error(fmt::format(
        "memif's zero-copy mode overflows a buffer in {}; use DPDK 22.11.7 or later, or remove "
        "zero-copy=yes",
        rte_version()));
  }
  if (bytes > UINT32_MAX) {
    throw std::runtime_error(fmt::format(
        "the packet pool has {} MiB, but zero-copy memif reaches only 4096; lower rsize, the MTU "
        "or the number of lanes",
        bytes >> 20));
  }
}

}  // namespace

ZeroCopyMemory::ZeroCopyMemory(size_t bytes, bool from_hugepages)
    : file_(memfd_create("packets",
                         MFD_CLOEXEC | MFD_ALLOW_SEALING | (from_hugepages ? kHugetlbOf2Mib : 0)),
            "cannot make a file for packets") {
  check_memif(bytes);
  const size_t reserved = bytes + kHugePageBytes;
  void* start = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const auto address = reinterpret_cast<uintptr_t>(start);
  auto* aligned = static_cast<uint8_t*>(start) + (round_up(address, kHugePageBytes) - address);
  if (start == MAP_FAILED || ftruncate(file(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file(), F_ADD_SEALS, F_SEAL_SHRINK) != 0 ||
      mmap(aligned, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file(), 0) ==
          MAP_FAILED) {
    const int cause = errno;
    if (start != MAP_FAILED) munmap(start, reserved);
    throw std::system_error(
        cause, std::generic_category(),
        fmt::format("cannot get {} MiB for packets{}", bytes >> 20,
                    from_hugepages ? "; reserve more hugepages (see warpseal doctor)" : ""));
  }
  reserved_ = {static_cast<uint8_t*>(start), reserved};
  bytes_ = {aligned, bytes};
  madvise(aligned, bytes, MADV_HUGEPAGE);
  madvise(aligned, bytes, MADV_DONTDUMP);
  std::memset(aligned, 0, bytes);  // fault it in now, not on the data path
  // Most systems give shared memory no huge pages by themselves.
  if (!from_hugepages && madvise(aligned, bytes, kCollapse) != 0) {
    spdlog::warn(
        "the packet pool for zero-copy memif may not be on huge pages, and then the GPU is slower; "
        "set dpdk.hugepages = true");
  }
  shared_memory = this;
}

ZeroCopyMemory::~ZeroCopyMemory() {
  shared_memory = nullptr;
  munmap(reserved_.data(), reserved_.size());
}

}  // namespace warpseal

// The drivers' calls bind to these two instead of DPDK's. They must stay in one file with the class
// above, for which the linker takes that file from the library.
[[gnu::visibility("default")]] int rte_memseg_walk(rte_memseg_walk_t func, void* arg) {
  const warpseal::ZeroCopyMemory* memory = warpseal::shared_memory;
  if (memory == nullptr || !warpseal::is_in_memif(reinterpret_cast<void*>(func))) {
    return reinterpret_cast<decltype(&rte_memseg_walk)>(dlsym(RTLD_NEXT, __func__))(func, arg);
  }
  rte_memseg_list list{};
  list.base_va = warpseal::shared_segment.addr = memory->bytes().data();
  list.len = warpseal::shared_segment.len = memory->bytes().size();
  return func(&list, &warpseal::shared_segment, arg);
}

[[gnu::visibility("default")]] int rte_memseg_get_fd(const rte_memseg* ms) {
  const warpseal::ZeroCopyMemory* memory = warpseal::shared_memory;
  if (memory != nullptr && ms == &warpseal::shared_segment) {
    return fcntl(memory->file(), F_DUPFD_CLOEXEC, 0);
  }
  return reinterpret_cast<decltype(&rte_memseg_get_fd)>(dlsym(RTLD_NEXT, __func__))(ms);
}
