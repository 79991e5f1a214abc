#pragma once

#include <fmt/format.h>

#include <cmath>
#include <string>

namespace warpseal::bench::rfc2544 {

// Estimates how long a test of several frame sizes will still take.
class TimeLeft {
 public:
  TimeLeft(size_t sizes, double trial_seconds) : sizes_(sizes), trial_seconds_(trial_seconds) {}

  void note_trial(double seconds) {
    ++trials_;
    spent_ += seconds;
  }
  void note_size_done() {
    ++sizes_done_;
    trials_of_sizes_done_ = trials_;
  }

  // Given the trials that the present size may still need. Later sizes are taken to need as many as
  // the earlier ones, and a trial as long, with its wait for late frames.
  double seconds(double trials_left) const {
    const double for_each_size = sizes_done_ == 0
                                     ? trials_ + trials_left
                                     : trials_of_sizes_done_ / static_cast<double>(sizes_done_);
    const double later = for_each_size * static_cast<double>(sizes_ - sizes_done_ - 1);
    return (trials_left + later) * (trials_ == 0 ? trial_seconds_ : spent_ / trials_);
  }
  std::string describe(double trials_left) const {
    const double left = std::ceil(seconds(trials_left));
    return fmt::format("size {} of {}, about {:.0f} {} left", sizes_done_ + 1, sizes_,
                       left < 120 ? left : left / 60, left < 120 ? "s" : "min");
  }

 private:
  size_t sizes_;
  double trial_seconds_;
  size_t sizes_done_ = 0;
  double trials_ = 0;
  double trials_of_sizes_done_ = 0;
  double spent_ = 0;
};

}  // namespace warpseal::bench::rfc2544
