#pragma once

#include "config/config.h"
#include "pipeline/control/static_sas.h"

namespace warpseal {

std::vector<TunnelSpec> make_tunnel_specs(const Config& config);
// They point into the configuration.
std::vector<StaticSa> static_sas_of(const Config& config);

// Those that the static keys fill.
size_t key_slots_filled(const Config& config);
// With room to change every key at once, and for negotiated SAs; or what the configuration says.
size_t key_slots_needed(const Config& config);

}  // namespace warpseal
