#include "daemon/monitoring/health.h"

#include <systemd/sd-daemon.h>

namespace warpseal {

void Health::tick(Instant now) {
  if (now < next_look_) return;
  const auto& lanes = gateway_.lanes();
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (lanes[i]->activity().rounds.value() == rounds_[i]) return;
  }
  for (size_t i = 0; i < lanes.size(); ++i) rounds_[i] = lanes[i]->activity().rounds.value();
  last_progress_ = now;
  next_look_ = now + std::chrono::seconds(1);
  sd_notify(0, is_serving_.exchange(true) ? "WATCHDOG=1" : "READY=1");
}

void Health::note_stopping() {
  is_stopping_ = true;
  sd_notify(0, "STOPPING=1");
}

}  // namespace warpseal
