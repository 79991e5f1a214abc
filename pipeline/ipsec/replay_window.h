#pragma once

#include <cstdint>
#include <vector>

#include "common/counter.h"

namespace warpseal {

// Anti-replay and extended sequence numbers for one inbound SA (RFC 4303 section 3.4.3 and appendix
// A). The bitmap is a ring, so advancing shifts nothing (RFC 6479). The SA's lane owns it; any
// thread may call highest().
class ReplayWindow {
 public:
  // A `size` of 0 accepts everything, and still follows the high half of the sequence number.
  ReplayWindow(uint32_t size, bool esn);

  // Takes every number up to `highest` as seen. That is not below highest().
  void resume_after(uint64_t highest);

  // The full number that the sender most plausibly used for these low 32 bits.
  uint64_t extend(uint32_t low) const {
    if (!esn_) return low;
    const uint64_t top = highest();
    const uint64_t behind = size_ == 0 ? uint64_t{1} << 31 : size_ - 1;
    const uint64_t bottom = top > behind ? top - behind : 0;
    // Appendix A2.2 in one step: the first number from the window's bottom up with that low half.
    return bottom + static_cast<uint32_t>(low - static_cast<uint32_t>(bottom));
  }

  bool is_fresh(uint64_t sequence) const {
    const uint64_t top = highest();
    if (sequence > top || size_ == 0) return true;
    return top - sequence < size_ && (seen_[word_of(sequence)] >> (sequence % 64) & 1) == 0;
  }

  // For an authenticated packet: checks it again, and records it if it is fresh.
  bool accept(uint64_t sequence) {
    if (const uint64_t top = highest(); sequence > top) [[likely]] {
      if ((sequence ^ top) >= 64) clear_words_up_to(sequence);
      highest_.set(sequence);
    } else if (!is_fresh(sequence)) {
      return false;
    }
    seen_[word_of(sequence)] |= uint64_t{1} << (sequence % 64);
    return true;
  }

  uint64_t highest() const { return highest_.value(); }

 private:
  size_t word_of(uint64_t sequence) const { return sequence / 64 & (seen_.size() - 1); }
  void clear_words_up_to(uint64_t sequence);

  Counter highest_;
  uint32_t size_;
  bool esn_;
  std::vector<uint64_t> seen_;
};

}  // namespace warpseal
