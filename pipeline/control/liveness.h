#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "common/time.h"

namespace warpseal {

// Whether a tunnel's peer answers. ESP has no acknowledgements, so any authentic packet counts.
class Liveness {
 public:
  // Sending for this long without an answer is a fault.
  static constexpr std::chrono::seconds kPatience{10};
  // After a longer pause, the count starts again: an exchange's last packet gets no answer.
  static constexpr std::chrono::seconds kMaxPause{30};

  void note_sent(Instant now) {
    unanswered_since_ = now - last_sent_ > kMaxPause ? now : std::min(unanswered_since_, now);
    sent_before_ = std::exchange(last_sent_, now);
  }
  void note_received(Instant now) {
    unanswered_since_ = Instant::max();
    last_received_ = now;
    received_at_ = std::chrono::system_clock::now();
  }

  // The last packets do not count, since their answers may be on the way.
  bool is_unanswered(Instant now) const {
    return sent_before_ - kPatience >= unanswered_since_ && now - last_sent_ <= kMaxPause;
  }
  std::optional<Instant> last_received() const { return last_received_; }
  std::chrono::system_clock::time_point received_at() const { return received_at_; }

 private:
  Instant last_sent_;
  Instant sent_before_;
  Instant unanswered_since_ = Instant::max();
  std::optional<Instant> last_received_;
  std::chrono::system_clock::time_point received_at_;  // 1970 if never
};

}  // namespace warpseal
