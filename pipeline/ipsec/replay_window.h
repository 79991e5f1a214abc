#pragma once

#include <cstdint>
#include <memory>

#include "common/counter.h"
#include "common/inlining.h"

namespace warpseal {

// Anti-replay and extended sequence numbers for one inbound SA (RFC 4303 section 3.4.3 and appendix
// A). The bitmap is a ring, so advancing shifts nothing (RFC 6479). The SA's lane owns it; any
// thread may call highest().
class ReplayWindow {
 public:
  // The window's top at one moment, for another thread. Only numbers above it count as fresh.
  struct Top {
    // The full number that the sender most plausibly used for these low 32 bits.
    uint64_t extend(uint32_t low) const {
      if (!usually(esn)) return low;
      const uint64_t bottom = std::max<uint64_t>(highest, behind) - behind;
      // Appendix A2.2 in one step: the first number from the window's bottom up with that low half.
      return bottom + static_cast<uint32_t>(low - static_cast<uint32_t>(bottom));
    }
    bool is_fresh(uint64_t sequence) const { return sequence > highest; }

    uint64_t highest = 0;
    uint32_t behind = 0;
    bool esn = false;
  };

  // A `size` of 0 accepts everything, and still follows the high half of the sequence number.
  ReplayWindow(uint32_t size, bool esn);

  // Takes every number up to `highest` as seen. That is not below highest().
  void resume_after(uint64_t highest);

  Top top() const { return {highest(), behind_, esn_}; }
  uint64_t extend(uint32_t low) const { return top().extend(low); }

  bool is_fresh(uint64_t sequence) const {
    return usually(sequence > highest()) || is_fresh_in_window(sequence);
  }

  // For an authenticated packet: checks it again, and records it if it is fresh.
  bool accept(uint64_t sequence) {
    if (!usually(sequence - 1 == highest() && sequence != 0)) return accept_out_of_turn(sequence);
    highest_.set(sequence);
    return true;
  }

  uint64_t highest() const { return highest_.value(); }

 private:
  size_t word_of(uint64_t sequence) const {
    return static_cast<uint32_t>(sequence / 64) & last_word_;
  }
  bool is_fresh_in_window(uint64_t sequence) const;
  bool accept_out_of_turn(uint64_t sequence);
  void extend_bitmap(uint64_t sequence, bool is_seen);

  Counter highest_;
  uint64_t bitmap_top_ = 0;  // the numbers above it came in turn, and have all been seen
  uint32_t size_;
  uint32_t behind_;  // how far below the highest a number may lie
  uint16_t last_word_;
  bool esn_;
  std::unique_ptr<uint64_t[]> seen_;
};

}  // namespace warpseal
