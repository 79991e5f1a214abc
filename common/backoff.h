#pragma once

#include <sys/prctl.h>

#include <algorithm>
#include <thread>

#include "common/time.h"

namespace warpseal {

// For a thread that polls for work which nobody may stop to announce. The longer it has found none,
// the longer it sleeps.
class Backoff {
 public:
  // On the thread that will sleep.
  Backoff(Duration poll_for, Duration max_sleep, Duration min_sleep = {})
      : poll_for_(poll_for), max_sleep_(max_sleep), min_sleep_(min_sleep) {
    constexpr unsigned long kTimerSlackNanoseconds = 1000;
    prctl(PR_SET_TIMERSLACK, kTimerSlackNanoseconds);
  }

  void note_work(Instant now) { last_work_ = now; }
  Duration idle_for(Instant now) const { return now - last_work_; }

  void rest(Instant now) const {
    if (idle_for(now) < poll_for_) return;
    std::this_thread::sleep_for(std::clamp(idle_for(now) / 2, min_sleep_, max_sleep_));
  }

 private:
  Duration poll_for_;
  Duration max_sleep_;
  Duration min_sleep_;
  Instant last_work_ = Clock::now();
};

}  // namespace warpseal
