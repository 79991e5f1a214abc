#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

void read_vrfs(const Setting& setting, Config& config);
// The one that the group's `vrf` names, if it has that setting.
std::optional<VrfId> read_vrf_of(const Group& group, const Config& config);

}  // namespace warpseal::config
