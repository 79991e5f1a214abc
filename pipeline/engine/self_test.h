#pragma once

#include "pipeline/engine/engine.h"

namespace warpseal {

// Seals, opens, and opens with a wrong ICV, in every suite. Uses key slot 0 and leaves it wiped.
// Throws EngineUnavailable on a wrong answer.
void run_known_answer_tests(Engine& engine);

}  // namespace warpseal
