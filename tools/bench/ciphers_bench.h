#pragma once

#include <string>

namespace warpseal::bench {

// SEED, SEAL and Pilsung alone on one core, each beside a peer, as text or JSON. Throws if the two
// give different bytes.
std::string run_ciphers_bench(bool json);

}  // namespace warpseal::bench
