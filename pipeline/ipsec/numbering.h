#pragma once

#include "pipeline/ipsec/epoch_ring.h"
#include "pipeline/ipsec/random.h"
#include "pipeline/ipsec/sa.h"

namespace warpseal {

// What makes one outbound packet unlike any other.
struct Numbering {
  uint64_t sequence;
  KeySlot key;
  Iv iv;

  // The SA has a number left, and its epoch, if it has those, is ready.
  WARPSEAL_HOT static Numbering take(OutboundSa& sa, size_t payload_bytes, RandomIvs& random) {
    const uint64_t sequence = sa.sequence.take();
    OutboundEpochs::Turn turn{sa.sending.key, {0, sa.sequence.iv_of(sequence)}};
    if (!sa.sending.has_counter_iv) [[unlikely]] {
      if (sa.epochs != nullptr) {
        turn = sa.epochs->take(payload_bytes);
      } else {
        turn.iv = random.take();
      }
    }
    return {sequence, turn.key, turn.iv};
  }

  WARPSEAL_HOT Job job_for(Bytes payload, uint8_t next_header) const {
    return {payload.data(),   sequence,   iv.low, key, static_cast<uint16_t>(payload.size()),
            Operation::kSeal, next_header};
  }
};

}  // namespace warpseal
