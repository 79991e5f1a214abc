#pragma once

#include "tools/bench/options.h"
#include "tools/bench/report.h"

namespace warpseal::bench {

// Starts DPDK, so once in a process.
GatewayReport run_gateway_bench(const GatewayOptions& options);

}  // namespace warpseal::bench
