#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

// Returns each port's setting, for the checks of the topology.
std::vector<Setting> read_ports(const Setting& setting, Config& config);

// One of the gateway's own, with the length of its subnet.
Prefix read_own_address(const Setting& setting);
std::string read_linux_name(const Setting& setting);
// One ID, or the outer and the inner.
Vlan read_vlan(const Setting& setting);

}  // namespace warpseal::config
