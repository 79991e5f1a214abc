// What the ports must be to each other, and to the tunnels. `settings` has one for each port.
#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

void check_ports(std::span<const Setting> settings, const Config& config);
// Once the tunnels are known: a plain port has addresses, unless it is a layer-2 tunnel's.
void check_plain_side(std::span<const Setting> settings, const Config& config);

}  // namespace warpseal::config
