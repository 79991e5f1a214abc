#include "tools/bench/rfc2544/procedure.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace warpseal::bench::rfc2544 {
namespace {

constexpr double kMinPerSecond = 100;
constexpr double kKeepsUp = 0.98;

Trial checked(const Trial& trial) {
  if (trial.sent == 0) throw std::runtime_error("nothing was sent; check the link of --send");
  const uint64_t counted = trial.encrypted + trial.decrypted;
  if (trial.received <= counted && counted <= trial.sent) return trial;
  throw std::runtime_error(fmt::format(
      "{} frames were sent and {} arrived, but the gateway counts {} as encrypted{}; {}",
      trial.sent, trial.received, counted, trial.sent_as_esp != 0 ? " or decrypted" : "",
      counted > trial.sent ? "stop the other traffic in its tunnels"
                           : "they pass it by or come late, or --metrics names another gateway"));
}

}  // namespace

Findings examine(const FrameSizes& sizes, double line_gbps, double resolution, const RunTrial& run,
                 const NoteTrialsLeft& note_left) {
  Findings findings{sizes};
  const double line = line_gbps / sizes.gbps_on_wire(1);
  double passed = 0;
  double failed = 0;  // the lowest rate above that which lost frames
  const auto halvings = [&](double width, double around) {
    return std::max(0.0, std::ceil(std::log2(width / (resolution * around))));
  };
  const auto attempt = [&](double rate, double trials_left) {
    note_left(std::max(trials_left, 1.0));
    const Trial trial = checked(run(rate));
    if (trial.received != trial.sent) {
      if (rate > passed) failed = rate;
    } else if (rate > passed) {
      passed = rate;
      findings.throughput = trial;
    }
    return trial;
  };

  // Down in tenths of the most that can be offered, until two in a row lose nothing.
  findings.by_load.push_back(attempt(line, 6 + halvings(1, 6)));
  const double top = std::min(line, findings.by_load.front().per_second());
  if (findings.throughput) {
    findings.limited_by_tester = top < kKeepsUp * line;
  } else {
    failed = top;
  }
  int clean = findings.throughput ? 1 : 0;
  for (int tenths = 9; tenths > 0 && clean < 2; --tenths) {
    const double steps = clean != 0 ? 1 : std::min(tenths, tenths / 2 + 2);
    findings.by_load.push_back(
        attempt(top * tenths / 10, steps + (failed != 0 ? halvings(1, tenths + 1) : 0)));
    clean = findings.by_load.back().loss() == 0 ? clean + 1 : 0;
  }

  while (failed - passed > resolution * failed && failed > kMinPerSecond) {
    const double rate = (passed + failed) / 2;
    attempt(rate, halvings(failed - passed, rate) + 2 - clean);
  }
  // Far below the line, no tenth was low enough to show a latency.
  for (double rate = passed / 2; clean < 2 && rate >= kMinPerSecond; rate /= 2, ++clean) {
    findings.by_load.push_back(attempt(rate, 2 - clean));
  }
  return findings;
}

}  // namespace warpseal::bench::rfc2544
