#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

namespace warpseal {

// The time of day, in nanoseconds since 1970. Virtual so that tests can set it.
class WallClock {
 public:
  virtual ~WallClock() = default;

  virtual uint64_t now() {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  }
  virtual void sleep(uint64_t nanoseconds) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds));
  }
};

}  // namespace warpseal
