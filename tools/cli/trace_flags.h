#pragma once

#include "common/time.h"
#include "daemon/control/client.h"
#include "tools/cli/daemon_flags.h"

namespace warpseal::cli {

// What `trace` and `capture` share: which frames, and for how long.
struct TraceFlags {
  void add_to(CLI::App& command);
  // With the port and the filter. Throws if that is unsound.
  control::Json request_for(const char* operation) const;
  // Gives `take` each answer to `operation`, until it returns false, time is up or a signal comes.
  void poll(control::Client& client, const char* operation,
            const std::function<bool(const control::Json&)>& take) const;

  DaemonFlags daemon;
  std::string port;
  double seconds = 0;
  std::vector<std::string> filter;
};

}  // namespace warpseal::cli
