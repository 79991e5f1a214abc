#pragma once

#include <string>

#include "config/config.h"

namespace warpseal::bench {

// Keys prepared a second for each suite, by number of workers, as text or JSON.
std::string run_keys_bench(EngineChoice engine, bool json);

}  // namespace warpseal::bench
