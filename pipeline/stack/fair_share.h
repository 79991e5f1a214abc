// Two ways to keep one user of a queue or a rate from taking all of it. Users whose keys collide
// count as one.
#pragma once

#include <array>
#include <vector>

#include "common/address.h"
#include "common/rate_limit.h"

namespace warpseal {

// Dynamic thresholds (Choudhury and Hahne, 1998): a user may have as many places as are still
// free. One user alone gets half of them, and a user that has none always gets one of the rest.
class FairShare {
 public:
  static constexpr size_t kUsers = 1024;

  explicit FairShare(size_t places) : free_(places) {}

  bool take(size_t user) {
    if (taken_[user] >= free_) return false;
    ++taken_[user];
    --free_;
    return true;
  }
  void release(size_t user) {
    --taken_[user];
    ++free_;
  }

 private:
  size_t free_;
  std::array<uint16_t, kUsers> taken_{};
};

// A token bucket with a reserve, a quarter of its size, for senders that use little of the rate.
class FairRateLimit {
 public:
  FairRateLimit(unsigned per_second, unsigned burst)
      : common_(per_second, burst),
        reserve_(part_of(per_second, burst, 4)),
        senders_(kSenders, part_of(per_second, burst, 16)) {}

  bool take(uint64_t sender, Instant now) {
    const bool is_light = senders_[(sender * 0x9e3779b97f4a7c15 >> 32) % kSenders].take(now);
    return common_.take(now) || (is_light && reserve_.take(now));
  }

 private:
  static constexpr size_t kSenders = 256;

  static RateLimit part_of(unsigned per_second, unsigned burst, unsigned parts) {
    return {std::max(per_second / parts, 1U), std::max(burst / parts, 1U)};
  }

  RateLimit common_;
  RateLimit reserve_;
  std::vector<RateLimit> senders_;
};

}  // namespace warpseal
