#include "pipeline/io/dma_memory.h"

#include <rte_eal.h>
#include <rte_malloc.h>

#include <vector>

#include "common/dpdk.h"

namespace warpseal {

DmaMemory::DmaMemory(size_t bytes, int socket, bool is_shared) {
  const bool has_hugepages = rte_eal_has_hugepages() != 0;
  if (is_shared || !has_hugepages) {
    // The heap's own header takes the first page, and alignment may take the last.
    const size_t lent_bytes = bytes + 2 * kHugePageBytes;
    const Bytes memory = lent_ = is_shared ? shared_.emplace(lent_bytes, has_hugepages).bytes()
                                           : private_.emplace(lent_bytes).bytes();
    std::vector<rte_iova_t> pages;
    for (size_t at = 0; at < memory.size(); at += kHugePageBytes) {
      pages.push_back(reinterpret_cast<uintptr_t>(&memory[at]));
    }
    heap_ = unique_dpdk_name("packets");
    if (rte_malloc_heap_create(heap_.c_str()) != 0 ||
        rte_malloc_heap_memory_add(heap_.c_str(), memory.data(), memory.size(), pages.data(),
                                   pages.size(), kHugePageBytes) != 0) {
      check_dpdk(-rte_errno, "cannot lend packet memory to DPDK");
    }
    socket = rte_malloc_heap_get_socket(heap_.c_str());
  }
  void* start = rte_malloc_socket(nullptr, bytes, kHugePageBytes, socket);
  if (start == nullptr) {
    throw std::runtime_error(
        fmt::format("cannot get {} MiB for packets; reserve more hugepages (see warpseal doctor)",
                    bytes >> 20));
  }
  bytes_ = {static_cast<uint8_t*>(start), bytes};
}

// By trying, since sysfs shows neither a container's limit nor one in DPDK's arguments.
bool DmaMemory::has_room(size_t bytes, int socket) {
  if (rte_eal_has_hugepages() == 0) return true;
  void* trial = rte_malloc_socket(nullptr, bytes, kHugePageBytes, socket);
  rte_free(trial);
  return trial != nullptr;
}

DmaMemory::~DmaMemory() {
  rte_free(bytes_.data());
  if (!lent_.empty()) {
    rte_malloc_heap_memory_remove(heap_.c_str(), lent_.data(), lent_.size());
    rte_malloc_heap_destroy(heap_.c_str());
  }
}

}  // namespace warpseal
