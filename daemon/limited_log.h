#pragma once

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <array>
#include <functional>
#include <mutex>

#include "common/limits.h"
#include "common/rate_limit.h"

namespace warpseal {

// Passes lines on to a logger, but only so many of each level a second, so that no driver, client
// or lasting fault can fill the disk or crowd out an error. Debug lines all pass.
class LimitedLog final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit LimitedLog(std::shared_ptr<spdlog::logger> next,
                      std::function<Instant()> now = Clock::now)
      : next_(std::move(next)), now_(std::move(now)) {}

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
    if (level.left_out == 0) return next_->log(line.time, line.source, line.level, line.payload);
    const std::string text =
        fmt::format("{} ({} earlier lines were suppressed)", line.payload, level.left_out);
    level.left_out = 0;
    next_->log(line.time, line.source, line.level, text);
  }
  void flush_() override { next_->flush(); }

  std::shared_ptr<spdlog::logger> next_;
  std::function<Instant()> now_;
  std::array<Level, spdlog::level::n_levels> levels_;
};

}  // namespace warpseal
