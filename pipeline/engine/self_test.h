#pragma once

#include "pipeline/engine/engine.h"

namespace warpseal {

// Runs published packets through the engine: seal, open, and open with a wrong ICV, for each key
// size. Uses key slot 0 and leaves it wiped. Throws EngineUnavailable on a wrong answer.
void run_known_answer_tests(Engine& engine);

}  // namespace warpseal
