#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/direction.h"

namespace warpseal::bench::rfc2544 {

struct GatewayCounts {
  ByDirection<uint64_t> packets{};  // that all tunnels have encrypted, and decrypted
  // Of the plain and the cipher port, unless the daemon is too old to tell.
  std::optional<uint64_t> plain_queues;
  std::optional<uint64_t> cipher_queues;
};

// From the metrics page at HOST:PORT. Throws.
GatewayCounts read_gateway_counts(const std::string& metrics);

}  // namespace warpseal::bench::rfc2544
