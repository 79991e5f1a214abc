#pragma once

#include "common/bytes.h"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateBenignRaceSized(const char* file, int line, const volatile void* memory,
                                        size_t size, const char* why);
#endif

namespace warpseal::test {

// For packets, which change threads through DPDK's rings. The sanitizer cannot see their barriers.
inline void ignore_races_in([[maybe_unused]] ConstBytes packets) {
#ifdef __SANITIZE_THREAD__
  AnnotateBenignRaceSized(__FILE__, __LINE__, packets.data(), packets.size(),
                          "handed over by DPDK");
#endif
}

}  // namespace warpseal::test
