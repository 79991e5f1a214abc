#pragma once

#include <string_view>

#include "common/counter.h"
#include "common/time.h"

namespace warpseal {

// Why a tunnel's peer is not heard. The names are part of the control protocol.
enum class Trouble : uint8_t { kNone, kPeerRestarted, kNothingAuthentic, kEsnDiffers, kNoAnswer };
constexpr std::string_view name_of(Trouble trouble) {
  return trouble == Trouble::kPeerRestarted ? "peer_lost_state"
         : trouble == Trouble::kEsnDiffers  ? "esn_differs"
         : trouble == Trouble::kNoAnswer    ? "no_answer"
                                            : "nothing_authentic";
}

// The packets that an inbound SA has refused since its window last moved. Its lane writes; any
// thread may ask for the trouble.
class InputErrors {
 public:
  void note(uint64_t sequence, uint64_t highest, Instant now) {
    if (count_.value() == 0 || highest_.value() != highest) {
      highest_.set(highest);
      count_.set(0);
      since_ = now;
    }
    count_.add();
    // Under ESN, a number that starts again looks like one from after the next wrap.
    last_was_old_.set(static_cast<uint32_t>(sequence) <= static_cast<uint32_t>(highest) ? 1 : 0);
  }
  uint64_t count() const { return count_.value(); }
  Instant since() const { return since_; }

  Trouble trouble(uint64_t highest) const {
    constexpr uint64_t kBeyondChance = 5;
    if (highest_.value() != highest || count_.value() < kBeyondChance) return Trouble::kNone;
    return highest != 0 && last_was_old_.value() != 0 ? Trouble::kPeerRestarted
                                                      : Trouble::kNothingAuthentic;
  }

 private:
  Counter highest_;
  Counter count_;
  Counter last_was_old_;
  Instant since_;
};

}  // namespace warpseal
