#pragma once

#include "pipeline/engine/engine.h"

namespace warpseal {

// Has the engine seal, open, and open with a wrong ICV, in every suite. Uses key slot 0 and leaves
// it wiped. Throws EngineUnavailable on a wrong answer.
void run_known_answer_tests(Engine& engine);

}  // namespace warpseal
