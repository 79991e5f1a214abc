#pragma once

#include "config/config.h"
#include "tools/cli/doctor/machine.h"
#include "tools/cli/doctor/report.h"

namespace warpseal::cli {

// Opens two ports that a cable connects, or one that is looped, as the daemon would, and sends
// frames each way. Without names, the configuration's only two ports, or its only one. It starts
// DPDK.
void check_loopback(Config config, const std::vector<std::string>& names, const Machine& machine,
                    Report& report);

}  // namespace warpseal::cli
