#pragma once

#include <spdlog/sinks/dist_sink.h>

#include <array>
#include <functional>
#include <mutex>

#include "common/limits.h"
#include "common/rate_limit.h"

namespace warpseal {

// Passes lines on to its sinks, but only so many of each level a second, so that no driver, client
// or lasting fault can fill the disk or crowd out an error. Debug lines all pass.
class LimitedLog final : public spdlog::sinks::dist_sink<std::mutex> {
 public:
  explicit LimitedLog(std::function<Instant()> now = Clock::now) : now_(std::move(now)) {}

 private:
  struct Level {
    RateLimit limit{limits::kLogLinesPerSecond, limits::kLogBurst};
    uint64_t left_out = 0;
  };

  void sink_it_(const spdlog::details::log_msg& line) override {
    Level& level = levels_.at(line.level);
    if (line.level > spdlog::level::debug && !level.limit.take(now_())) {
      ++level.left_out;
      return;
    }
    if (level.left_out == 0) return dist_sink::sink_it_(line);
    const std::string text =
        fmt::format("{} ({} earlier lines were suppressed)", line.payload, level.left_out);
    level.left_out = 0;
    dist_sink::sink_it_({line.time, line.source, line.logger_name, line.level, text});
  }

  std::function<Instant()> now_;
  std::array<Level, spdlog::level::n_levels> levels_;
};

}  // namespace warpseal
