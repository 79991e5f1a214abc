#pragma once

#include <string>

namespace warpseal::cli {

// For the name of a Linux interface, the fastest DPDK device that should work on this machine.
// `number` tells the ports' virtual devices apart. Anything else is returned as it is.
std::string device_for(const std::string& given, unsigned number);

}  // namespace warpseal::cli
