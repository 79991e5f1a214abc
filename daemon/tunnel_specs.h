#pragma once

#include "config/config.h"
#include "pipeline/esp/tunnel.h"

namespace warpseal {

// Gives each SA its lane and its key slots.
std::vector<TunnelSpec> make_tunnel_specs(const Config& config);
size_t key_slots_needed(const Config& config);

}  // namespace warpseal
