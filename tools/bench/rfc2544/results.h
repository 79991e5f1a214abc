#pragma once

#include <array>

#include "tools/bench/rfc2544/trial.h"

namespace warpseal::bench::rfc2544 {

struct Results {
  std::string send_device;
  std::string receive_device;
  double line_gbps;
  double trial_seconds;
  std::string direction = "encrypt";
  size_t queues = 1;
  size_t cores = 1;
  std::vector<Findings> findings = {};

  // Of all directions that are tested.
  double capacity_gbps() const { return direction == "duplex" ? 2 * line_gbps : line_gbps; }
};

// Its first row has the headings.
using Table = std::vector<std::vector<std::string>>;
Table throughput_table(const Results& results);
Table load_table(const Results& results);
std::string describe_method(const Results& results);

std::string as_tables(const Results& results);
std::string as_json(const Results& results);
std::string as_html(const Results& results);

}  // namespace warpseal::bench::rfc2544
