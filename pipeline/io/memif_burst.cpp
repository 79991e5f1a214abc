#include "pipeline/io/memif_burst.h"

#include <dlfcn.h>
#include <rte_interrupts.h>

#include <string_view>
#include <thread>

#include "common/time.h"

namespace warpseal {

std::array<MemifBurst::Count, RTE_MAX_LCORE + 1> MemifBurst::counts_{};

void MemifBurst::await_all() {
  const Instant deadline = Clock::now() + std::chrono::seconds(1);
  for (Count& count : counts_) {
    // A write, so that a burst which this misses sees that the driver has disconnected.
    while (count.bursts.fetch_add(0) != 0 && Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(10));
    }
  }
}

bool is_in_memif(const void* function) {
  Dl_info place{};
  return dladdr(function, &place) != 0 && place.dli_fname != nullptr &&
         std::string_view(place.dli_fname).find("librte_net_memif") != std::string_view::npos;
}

}  // namespace warpseal

// The drivers' calls bind to this instead of DPDK's. memif makes one after it has marked the port
// as disconnected, so that new bursts return at once, and before it unmaps anything. It must stay
// in one file with the counts above, for which the linker takes that file from the library.
[[gnu::visibility("default")]] int rte_intr_callback_unregister(const rte_intr_handle* intr_handle,
                                                                rte_intr_callback_fn cb,
                                                                void* cb_arg) {
  if (warpseal::is_in_memif(reinterpret_cast<void*>(cb))) warpseal::MemifBurst::await_all();
  const auto in_dpdk =
      reinterpret_cast<decltype(&rte_intr_callback_unregister)>(dlsym(RTLD_NEXT, __func__));
  return in_dpdk(intr_handle, cb, cb_arg);
}
