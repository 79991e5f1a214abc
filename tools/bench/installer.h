#pragma once

#include <future>

#include "daemon/control/server.h"

namespace warpseal::bench {

// A key manager that keeps rekeying idle tunnels through the control socket: one request at a time,
// as charon does, and for each SA that it installs it deletes the one before.
class Installer {
 public:
  static void add_tunnels(Config& config);

  // Both ends of the socket run on `core`.
  Installer(Gateway& gateway, const Config& config, unsigned core);
  ~Installer();
  Installer(const Installer&) = delete;
  Installer& operator=(const Installer&) = delete;

  void start(double installs_per_second);
  // For the supervisor's thread, between ticks.
  void serve_until(Instant deadline) { loop_.run_until(deadline); }
  // Returns how many were acknowledged since start(). Throws if one was refused.
  uint64_t stop();

 private:
  uint64_t run(double installs_per_second);

  std::filesystem::path socket_;
  control::Json model_;
  std::vector<unsigned> cores_before_ = allowed_cores();
  ControlCounters counters_;
  control::EventLoop loop_;
  control::Server server_;
  uint32_t installed_ = 0;
  std::atomic<bool> stopping_{false};
  std::future<uint64_t> running_;
};

}  // namespace warpseal::bench
