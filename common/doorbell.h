#pragma once

#include <sys/eventfd.h>

#include <atomic>

#include "common/file.h"

namespace warpseal {

// Lets any thread wake the one that polls descriptor(). Ringing never waits, and makes a system
// call only the first time after each reset().
class Doorbell {
 public:
  int descriptor() const { return event_.get(); }

  void ring() {
    if (!is_ringing_.exchange(true)) eventfd_write(event_.get(), 1);
  }
  // Before looking for the work, so that none is missed.
  void reset() {
    eventfd_t rings = 0;
    eventfd_read(event_.get(), &rings);
    is_ringing_ = false;
  }

 private:
  FileDescriptor event_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "cannot make an eventfd"};
  std::atomic<bool> is_ringing_{false};
};

}  // namespace warpseal
