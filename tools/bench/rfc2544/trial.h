#pragma once

#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

namespace warpseal::bench::rfc2544 {

// Ethernet frames with their FCS, as RFC 2544 section 9.1 counts them. They are sent in turn.
struct FrameSizes {
  static constexpr double kPreambleAndGap = 20;

  double mean() const {
    return std::accumulate(bytes.begin(), bytes.end(), 0.0) / static_cast<double>(bytes.size());
  }
  double gbps_on_wire(double per_second) const {
    return per_second * (mean() + kPreambleAndGap) * 8e-9;
  }

  std::string name;
  std::vector<uint16_t> bytes;
};

// Frames at one rate for a while (section 23). In duplex, the counts cover both directions.
struct Trial {
  struct Latency {
    double median_us;
    double p99_us;
    double max_us;
  };

  double per_second() const { return static_cast<double>(sent) / seconds; }
  double loss() const { return static_cast<double>(sent - received) / static_cast<double>(sent); }

  double asked_per_second = 0;
  double seconds = 0;
  uint64_t sent = 0;
  uint64_t received = 0;
  uint64_t encrypted = 0;               // by the gateway's own count
  std::optional<Latency> latency = {};  // only without loss
  uint64_t sent_as_esp = 0;             // a part of `sent`
  uint64_t decrypted = 0;               // by the gateway's own count
};

struct Findings {
  FrameSizes sizes;
  std::optional<Trial> throughput = {};  // none if every rate lost frames
  bool limited_by_tester = false;
  std::vector<Trial> by_load = {};  // from the highest
};

}  // namespace warpseal::bench::rfc2544
