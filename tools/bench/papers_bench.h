#pragma once

#include <string>

namespace warpseal::bench {

// No experiment takes more data than `max_bytes`, a power of two. Without a GPU it runs those for
// the CPU. Throws if an output is wrong.
std::string run_papers_bench(size_t max_bytes, bool json);

}  // namespace warpseal::bench
