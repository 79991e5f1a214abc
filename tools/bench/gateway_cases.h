// What to measure, from a command line or from a file of them.
#pragma once

#include <CLI/CLI.hpp>

#include "tools/bench/options.h"

namespace warpseal::bench {

void add_engine_option(CLI::App& command, EngineChoice& engine);

class GatewayFlags {
 public:
  explicit GatewayFlags(CLI::App& command);

  // After parsing. Throws CLI::ParseError.
  GatewayOptions options() const;

 private:
  GatewayOptions options_;
  std::string suite_ = "aes128gcm16";
  std::string direction_ = "encrypt";
  std::string inner_ = "ipv4";
  std::string outer_ = "ipv4";
  std::string size_ = "1420";
  std::string fault_;
  int64_t max_latency_us_ = options_.scheduler.max_latency.count();
};

// A line holds the flags of one run; `#` begins a comment. Where a flag has values with commas
// between them, the line stands for a run with each. Whole flags can be listed too, and `+`
// joins those that go together: `--vlan,--inner=ipv6+--outer=ipv6` is two runs. Throws
// CLI::ParseError, naming the line.
std::vector<GatewayOptions> read_cases(const std::filesystem::path& file);

}  // namespace warpseal::bench
