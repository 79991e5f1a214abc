#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

// Reads ports, routes and neighbours. Says whether they are sound enough to check tunnels against.
bool read_network(const Group& root, Findings& findings, Config& config);

}  // namespace warpseal::config
