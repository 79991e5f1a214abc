// Takes the place of CUDA's runtime and of the resident kernel at link time, so that the rest of
// gpu/ runs without a GPU. It shows nothing about a real driver, or the order of memory.
#pragma once

#include <functional>

namespace warpseal::test {

struct CudaFaults {
  bool kernel_hangs = false;
  bool refuses_to_register = false;
  std::function<void()> during_launch;
};
CudaFaults& cuda_faults();
// Also undoes a trap.
void reset_cuda();

}  // namespace warpseal::test
