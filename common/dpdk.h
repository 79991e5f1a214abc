// Small adapters between DPDK's C interface and ours.
#pragma once

#include <fmt/format.h>
#include <rte_errno.h>

#include <atomic>
#include <memory>
#include <stdexcept>
#include <string>

namespace warpseal {

template <class T, void (*Free)(T*)>
struct DpdkDeleter {
  void operator()(T* object) const { Free(object); }
};
template <class T, void (*Free)(T*)>
using DpdkPointer = std::unique_ptr<T, DpdkDeleter<T, Free>>;

// DPDK's objects share one name space in a process.
inline std::string unique_dpdk_name(std::string_view stem) {
  static std::atomic<unsigned> count{0};
  return fmt::format("{}{}", stem, count++);
}

// For calls that return a negative errno.
inline void check_dpdk(int status, std::string_view action) {
  if (status < 0) throw std::runtime_error(fmt::format("{}: {}", action, rte_strerror(-status)));
}

// For calls that return null and set rte_errno.
template <class T>
T* created_by_dpdk(T* object, std::string_view what) {
  if (object != nullptr) return object;
  throw std::runtime_error(fmt::format("cannot create {}: {}", what, rte_strerror(rte_errno)));
}

}  // namespace warpseal
