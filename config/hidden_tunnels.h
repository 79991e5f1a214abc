#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

// Warns of each tunnel with a pair of subnets that an earlier static tunnel covers, since that one
// is always up. After the policies.
void warn_of_covered_tunnels(const Setting& tunnels, const Config& config);

}  // namespace warpseal::config
