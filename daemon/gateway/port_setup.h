// What a configuration asks of each port's devices.
#pragma once

#include "config/config.h"
#include "pipeline/io/port.h"
#include "pipeline/stack/topology.h"

namespace warpseal {

PortSettings settings_of(const PortConfig& port);
// As DPDK is to get them.
std::vector<std::string> devices_of(const Config& config);
FrameRoom frame_room_for(const Config& config);

Port::RxMode rx_mode_for(const Topology::PortInfo& port);
std::vector<Mac> multicast_groups_of(const Topology::PortInfo& port);

}  // namespace warpseal
