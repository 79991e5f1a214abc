#pragma once

#include "pipeline/control/wall_clock.h"

namespace warpseal::test {

// Time that passes only when someone sleeps.
class SetClock final : public WallClock {
 public:
  uint64_t now() override { return time; }
  void sleep(uint64_t nanoseconds) override { time += nanoseconds; }

  uint64_t time = 1'800'000'000'000'000'000;
};

}  // namespace warpseal::test
