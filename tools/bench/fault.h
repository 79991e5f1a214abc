// Faults for the benchmark's own tests, which show that its checks notice each.
#pragma once

#include <thread>

#include "pipeline/io/packet.h"
#include "tools/bench/options.h"

namespace warpseal::bench {

inline constexpr std::chrono::milliseconds kPlantedDelay{2};  // for each burst

// Before a burst reaches the gateway. `is_first` is about its stretch.
inline void plant_in_input(Fault fault, Burst frames, bool is_first, bool is_paced) {
  if (fault == Fault::kLoss && is_first) frames[0]->pkt_len = frames[0]->data_len = 1;
  if (fault == Fault::kReordering && is_first) std::swap(frames.front(), frames.back());
  if (fault == Fault::kSlowSources || (fault == Fault::kLateSources && is_paced)) {
    std::this_thread::sleep_for(kPlantedDelay);
  }
}

// Before a sink reads a burst that the gateway has sent.
inline void plant_in_output(Fault fault, Burst frames, size_t sequence_at) {
  if (fault == Fault::kCorruption) {
    for (const rte_mbuf* frame : frames) frame_of(frame).back() ^= 1;
  }
  if (fault == Fault::kRepeatedSequence) {
    // The first of a burst, so only a check across bursts can tell.
    uint8_t* const sequence = frame_of(frames[0]).data() + sequence_at;
    store_be32(sequence, load_be32(sequence) - 1);
  }
}

inline void plant_in_check(Fault fault) {
  if (fault == Fault::kSlowSinks) std::this_thread::sleep_for(kPlantedDelay);
}

}  // namespace warpseal::bench
