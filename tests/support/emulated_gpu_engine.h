#pragma once

#include "pipeline/engine/engine.h"

namespace warpseal::test {

// Runs the kernels' own packet code on the host, one lane of a warp after the other.
std::unique_ptr<Engine> make_emulated_gpu_engine(size_t key_slots);

}  // namespace warpseal::test
