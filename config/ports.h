#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

// Returns the plain port's setting, for check_plain_port().
Setting read_ports(const Setting& setting, Config& config);
// Once the tunnels are known: it has addresses, unless it is a layer-2 tunnel's.
void check_plain_port(const Setting& plain, const Config& config);

// One of the gateway's own, with the length of its subnet.
Prefix read_own_address(const Setting& setting);
std::string read_linux_name(const Setting& setting);
// One ID, or the outer and the inner.
Vlan read_vlan(const Setting& setting);

}  // namespace warpseal::config
