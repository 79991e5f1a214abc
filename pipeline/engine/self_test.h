#pragma once

#include "pipeline/engine/engine.h"

namespace warpseal {

// Seals, opens, and opens with a wrong ICV, in every suite. Uses key slot 0 and leaves it wiped.
// Throws EngineUnavailable on a wrong answer.
void run_known_answer_tests(Engine& engine);
// The same in three buffers of 1,536 bytes that begin on a line, in memory that is attached.
using TestBuffers = std::array<uint8_t*, 3>;
void run_known_answer_tests(Engine& engine, const TestBuffers& buffers);

}  // namespace warpseal
