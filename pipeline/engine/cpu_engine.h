#pragma once

#include "cipher/bulk/bulk.h"
#include "pipeline/engine/engine.h"

namespace warpseal {

// intel-ipsec-mb for AES, ChaCha20 and the hashes, and cipher/bulk for the rest. With no `workers`,
// a batch runs on its lane's core.
std::unique_ptr<Engine> make_cpu_engine(size_t key_slots, size_t workers = 0,
                                        bulk::Path path = bulk::best_path());

}  // namespace warpseal
