// Stand-ins for a build without CUDA.
#include <stdexcept>

#include "tools/bench/kernels_bench.h"
#include "tools/bench/link_ceiling.h"
#include "tools/bench/papers_bench.h"

namespace warpseal::bench {
namespace {

[[noreturn]] void refuse() {
  throw std::runtime_error("this build has no CUDA; run tools/install-cuda.sh and build again");
}

}  // namespace

std::optional<double> measure_link_from_memory(std::span<const uint16_t> /*sizes*/,
                                               size_t /*bytes*/) {
  return std::nullopt;
}

std::optional<LinkCeiling> measure_link_ceiling(std::span<const uint16_t> /*sizes*/) {
  return std::nullopt;
}

std::string run_kernels_bench(bool /*json*/) {
  refuse();
}

std::string run_papers_bench(size_t /*max_bytes*/, bool /*json*/) {
  refuse();
}

}  // namespace warpseal::bench
