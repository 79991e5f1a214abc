#pragma once

#include <spdlog/async.h>

#include <memory>

namespace warpseal {

// The daemon's log, which a thread of its own writes to standard error. If nobody reads that, the
// oldest waiting lines are lost, and no other thread waits.
class BackgroundLog {
 public:
  BackgroundLog();

  // Any thread.
  size_t lost_lines() const { return writer_->overrun_counter(); }
  // Once nothing else logs. Says whether the last lines were written within a second; if not, the
  // thread is stuck, and only _exit() ends the process.
  bool finish();

 private:
  std::shared_ptr<spdlog::details::thread_pool> writer_;
};

}  // namespace warpseal
