#pragma once

#include "pipeline/engine/engine.h"

namespace warpseal {

// AES-GCM from intel-ipsec-mb, run on the calling lane. Throws EngineUnavailable.
std::unique_ptr<Engine> make_cpu_engine(size_t key_slots);

}  // namespace warpseal
