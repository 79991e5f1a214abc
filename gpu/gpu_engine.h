#pragma once

#include "pipeline/engine/engine.h"

namespace warpseal {

// The CUDA engine on the first visible GPU. Throws EngineUnavailable if there is none, no driver,
// or no CUDA in this build.
std::unique_ptr<Engine> make_gpu_engine(size_t key_slots);

}  // namespace warpseal
