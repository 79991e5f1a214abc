#pragma once

#include <string>

#include "tools/bench/link_ceiling.h"
#include "tools/bench/options.h"

namespace warpseal::bench {

struct GatewayReport {
  std::string engine;
  std::string engine_description;
  double gpu_share = 0;
  size_t cores = 0;
  std::optional<LinkCeiling> ceiling;
  std::optional<double> link_from_memory_gbps;  // when decrypting
  std::optional<double> top_mpps;               // what --load is a fraction of
  std::optional<double> installs_per_second;
  std::optional<double> share_kept;  // of the rate without installs
  double seconds = 0;
  double gbps = 0;
  double mpps = 0;
  double p50_us = 0;
  double p99_us = 0;
  uint64_t packets = 0;
  uint64_t lost = 0;
  uint64_t reordered = 0;
  uint64_t verified = 0;
  uint64_t key_stalls = 0;
  uint64_t corrupt = 0;
};

std::string as_text(const GatewayOptions& options, const GatewayReport& report);
std::string as_json(const GatewayOptions& options, const GatewayReport& report);

}  // namespace warpseal::bench
