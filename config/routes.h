#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

// Both after the ports.
void read_routes(const Setting& setting, Config& config);
void read_neighbours(const Setting& setting, Config& config);
// After the tunnels: the routes of that list that lead to no port.
void read_static_routes(const Setting& setting, Config& config);

}  // namespace warpseal::config
