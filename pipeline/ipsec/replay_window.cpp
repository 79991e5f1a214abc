#include "pipeline/ipsec/replay_window.h"

#include <algorithm>
#include <bit>

namespace warpseal {

// One word more than the window needs, since its two ends lie in words that are partly used.
ReplayWindow::ReplayWindow(uint32_t size, bool esn)
    : size_(size), esn_(esn), seen_(std::bit_ceil((size + 63) / 64 + 1)) {
  resume_after(0);
}

void ReplayWindow::resume_after(uint64_t highest) {
  highest_.set(highest);
  std::fill(seen_.begin(), seen_.end(), ~uint64_t{0});
  seen_[word_of(highest)] = ~uint64_t{0} >> (63 - highest % 64);
}

void ReplayWindow::clear_words_up_to(uint64_t sequence) {
  const uint64_t words = std::min<uint64_t>(sequence / 64 - highest() / 64, seen_.size());
  for (uint64_t i = 0; i < words; ++i) seen_[word_of(sequence - 64 * i)] = 0;
}

}  // namespace warpseal
