#pragma once

#include "common/counter.h"
#include "common/limits.h"
#include "common/time.h"
#include "pipeline/net/ip.h"

namespace warpseal {

// What has been learned of the path to an SA's peer (RFC 4301 section 8.2). The SA's lane changes
// it; any thread may read the MTU and ask what is recent.
class PathMtu {
 public:
  uint16_t mtu(uint16_t max) const {
    return std::min(max, std::max(reported_.load(std::memory_order_relaxed), limits::kMinMtu));
  }
  // The path is narrower than the floor, so routers must be left free to fragment.
  bool is_below_floor() const {
    return reported_.load(std::memory_order_relaxed) < limits::kMinMtu;
  }

  // From an ICMP error. It never raises the MTU; RFC 8201 section 4 ignores too low a one.
  void lower_mtu(uint32_t reported, uint16_t max, bool is_ipv6, Instant now) {
    if (reported >= mtu(max) || (is_ipv6 && reported < limits::kMinIpv6Mtu)) return;
    reported_ = static_cast<uint16_t>(reported);
    expires_ = now + limits::kPathMtuLifetime;
  }

  // Both before any packet.
  void resume_after(uint64_t sequence) { old_up_to_.set(at_last_visit_ = sequence); }
  void inherit(const PathMtu& earlier) {
    expires_ = earlier.expires_.load();
    reported_ = earlier.reported_.load();
  }

  // Every limits::kPathVisitInterval, with the last sequence number sent.
  void visit(uint64_t sequence, Instant now) {
    if (sequence != at_last_visit_ || sent_at_ == Instant()) sent_at_ = now;
    old_up_to_.set(at_last_visit_);
    at_last_visit_ = sequence;
    if (now >= expires_.load()) reported_.store(UINT16_MAX, std::memory_order_relaxed);
  }

  // Whether further visits would change nothing, until the next packet.
  bool is_settled() const {
    return old_up_to_.value() == at_last_visit_ && reported_.load() == UINT16_MAX;
  }

  // Whether a packet sent since the last visit but one had a number that ends in these bits.
  template <class LowBits>
  bool is_recent(LowBits quoted, uint64_t last_sequence) const {
    return static_cast<LowBits>(last_sequence - quoted) < last_sequence - old_up_to_.value();
  }

  Instant sent_at() const { return sent_at_; }
  void note_keepalive(Instant now) { sent_at_ = now; }

 private:
  std::atomic<uint16_t> reported_{UINT16_MAX};
  std::atomic<Instant> expires_{Instant()};
  Counter old_up_to_;
  uint64_t at_last_visit_ = 0;
  Instant sent_at_;
};

}  // namespace warpseal
