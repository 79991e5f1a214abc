#include <stdexcept>

#include "tests/gpu/trap.h"

namespace warpseal::test {
namespace {

__global__ void trap_kernel() {
  __trap();
}

}  // namespace

// It runs when the resident kernel exits.
void trap_the_gpu() {
  trap_kernel<<<1, 1>>>();
  if (cudaDeviceSynchronize() == cudaSuccess) throw std::runtime_error("the kernel did not trap");
}

}  // namespace warpseal::test
