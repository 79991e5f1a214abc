#include "tools/bench/link_ceiling.h"

namespace warpseal::bench {

std::optional<LinkCeiling> measure_link_ceiling(std::span<const uint16_t> /*sizes*/) {
  return std::nullopt;
}

}  // namespace warpseal::bench
