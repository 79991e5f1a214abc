#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

// A port's `device`, or its `members` and `bond`, and the settings that depend on them. The port
// has its MTU.
void read_devices(const Group& group, PortConfig& port);

}  // namespace warpseal::config
