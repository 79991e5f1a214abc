// Throughput, latency and loss by load (RFC 2544 sections 26.1 to 26.3), apart from any port.
#pragma once

#include <functional>

#include "tools/bench/rfc2544/trial.h"

namespace warpseal::bench::rfc2544 {

using RunTrial = std::function<Trial(double per_second)>;
// Before each trial: about how many this size still needs, with that one.
using NoteTrialsLeft = std::function<void(double trials)>;

// The search ends within `resolution` of the rate, as a fraction. Throws if a trial sends nothing,
// or its counts contradict the gateway's.
Findings examine(
    const FrameSizes& sizes, double line_gbps, double resolution, const RunTrial& run,
    const NoteTrialsLeft& note_left = [](double) {});

}  // namespace warpseal::bench::rfc2544
