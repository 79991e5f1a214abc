#pragma once

#include "daemon/gateway/gateway.h"

namespace warpseal {

// Whether the daemon is getting on, for systemd's watchdog and for probes.
class Health {
 public:
  explicit Health(const Gateway& gateway) : gateway_(gateway), rounds_(gateway.lanes().size()) {}

  // From the supervisor's loop, while the lanes run.
  void tick(Instant now);
  void note_stopping();

  // Any thread. It is alive until that loop or a lane has stood still for a while.
  bool is_alive(Instant now) const { return now - last_progress_.load() < kPatience; }
  bool is_ready(Instant now) const { return is_serving_ && !is_stopping_ && is_alive(now); }
  bool is_stopping() const { return is_stopping_; }

 private:
  static constexpr std::chrono::seconds kPatience{10};

  const Gateway& gateway_;
  std::vector<uint64_t> rounds_;  // by lane, at the last progress
  std::atomic<Instant> last_progress_{Clock::now()};
  std::atomic<bool> is_serving_{false};
  std::atomic<bool> is_stopping_{false};
  Instant next_look_;
};

}  // namespace warpseal
