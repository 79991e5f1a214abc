#pragma once

#include <chrono>

namespace warpseal {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = Clock::duration;

inline double in_seconds(Duration time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace warpseal
