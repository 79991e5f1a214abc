#pragma once

#include <functional>

#include "tools/bench/measurement.h"

namespace warpseal::bench {

struct Trial {
  double load;  // a fraction of the top rate
  double seconds;
  uint64_t lost;
  Losses losses;
  std::optional<Limit> failure;
};

struct NoDropResult {
  std::vector<Trial> trials;
  double load = 0;             // 0 if no trial passed
  Measurement measured;        // the trial at that load, or else the last one
  std::optional<Limit> limit;  // why the next higher load failed; none at the top rate
  uint64_t reordered = 0;      // these two are of all trials
  uint64_t corrupt = 0;
};

// The highest load that loses nothing, by bisection as in RFC 2544 section 26.1. A load passes with
// its first good trial, since one long stall of the host can spoil any trial.
inline NoDropResult search_no_drop(const std::function<Measurement(double load)>& run_trial) {
  constexpr int kTrialsOfEachLoad = 3;
  constexpr double kResolution = 1.0 / 64;
  constexpr double kMinLoad = 1.0 / 1024;

  NoDropResult result;
  // It blames the tester only if no trial of this load was lost by the gateway.
  const auto try_load = [&](double load) -> std::optional<Limit> {
    std::optional<Limit> blamed;
    for (int i = 0; i < kTrialsOfEachLoad; ++i) {
      Measurement trial = run_trial(load);
      const std::optional<Limit> failure = trial.cause_of_failure();
      result.trials.push_back({load, trial.seconds, trial.lost(), trial.losses, failure});
      result.reordered += trial.arrived.reordered;
      result.corrupt += trial.arrived.corrupt;
      if (!failure || result.load == 0) result.measured = std::move(trial);
      if (!failure) return std::nullopt;
      if (blamed != Limit::kGateway) blamed = failure;
    }
    return blamed;
  };
  double failed = 1;
  for (double load = 1;; load = (result.load + failed) / 2) {
    if (const std::optional<Limit> failure = try_load(load)) {
      failed = load;
      result.limit = failure;
    } else {
      result.load = load;
    }
    if (result.load != 0 ? failed - result.load <= kResolution : failed <= kMinLoad) return result;
  }
}

}  // namespace warpseal::bench
