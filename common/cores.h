// Which cores a thread may run on.
#pragma once

#include <span>
#include <vector>

namespace warpseal {

// The cores that the calling thread may use, in rising order.
std::vector<unsigned> allowed_cores();
// Confines the calling thread. Throws if the kernel refuses.
void run_on_cores(std::span<const unsigned> cores);

}  // namespace warpseal
