#include "pipeline/ipsec/replay_window.h"

#include <algorithm>
#include <bit>

namespace warpseal {

// One word more than the window needs, since its two ends lie in words that are partly used.
ReplayWindow::ReplayWindow(uint32_t size, bool esn)
    : size_(size),
      behind_(size == 0 ? uint32_t{1} << 31 : size - 1),
      last_word_(std::bit_ceil((size + 63) / 64 + 1) - 1),
      esn_(esn),
      seen_(new uint64_t[last_word_ + 1]) {
  resume_after(0);
}

void ReplayWindow::resume_after(uint64_t highest) {
  highest_.set(bitmap_top_ = highest);
  std::fill_n(seen_.get(), last_word_ + 1, ~uint64_t{0});
  seen_[word_of(highest)] = ~uint64_t{0} >> (63 - highest % 64);
}

bool ReplayWindow::is_fresh_in_window(uint64_t sequence) const {
  return size_ == 0 || (sequence <= bitmap_top_ && highest() - sequence < size_ &&
                        (seen_[word_of(sequence)] >> (sequence % 64) & 1) == 0);
}

bool ReplayWindow::accept_out_of_turn(uint64_t sequence) {
  if (!is_fresh(sequence)) return false;
  if (sequence > highest()) {
    extend_bitmap(highest(), true);
    extend_bitmap(sequence, false);
    highest_.set(sequence);
  }
  seen_[word_of(sequence)] |= uint64_t{1} << (sequence % 64);
  return true;
}

// The bits above the top, in its word, are kept clear.
void ReplayWindow::extend_bitmap(uint64_t sequence, bool is_seen) {
  const auto above = [](uint64_t top) { return ~uint64_t{1} << (top % 64); };
  const uint64_t fill = is_seen ? ~uint64_t{0} : 0;
  seen_[word_of(bitmap_top_)] |= fill & above(bitmap_top_);
  const uint64_t words = std::min<uint64_t>(sequence / 64 - bitmap_top_ / 64, last_word_ + 1);
  for (uint64_t i = 0; i < words; ++i) seen_[word_of(sequence - 64 * i)] = fill;
  seen_[word_of(sequence)] &= ~above(sequence);
  bitmap_top_ = sequence;
}

}  // namespace warpseal
