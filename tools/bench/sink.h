#pragma once

#include <utility>

#include "tools/bench/source.h"

namespace warpseal::bench {

struct Totals {
  uint64_t packets = 0;
  uint64_t bytes = 0;  // inner IP
  uint64_t reordered = 0;
  uint64_t verified = 0;
  uint64_t corrupt = 0;
  std::vector<float> latencies_us;  // a sample

  void add(const Totals& other);
};

// Takes one lane's output. It checks the order of every packet, and the bytes of a sample.
class alignas(64) Sink {
 public:
  Sink(const Workload& workload, const RingPort& port, size_t port_queue,
       std::vector<const Source*> sources, Window& window);

  void begin(Instant now);
  // Says whether any packet came.
  bool step();
  // Whether all that the sources enqueued has come, or the rest is clearly lost.
  bool is_done();

  Instant last_arrival() const { return last_arrival_; }
  // It verifies the samples now, since some references are too slow for a timed stretch.
  Totals take_totals();

 private:
  struct Sample {
    Stamp stamp;
    uint64_t sequence;
    std::vector<std::vector<uint8_t>> frames;  // more than one if it is in fragments
  };

  void check(rte_mbuf* packet, Instant now);
  bool has_right_bytes(Sample& sample) const;
  std::optional<Bytes> packet_in(Bytes frame, uint8_t host) const;
  std::optional<std::vector<uint8_t>> esp_in(Sample& sample) const;

  const Workload& workload_;
  const RingPort& port_;
  size_t port_queue_;
  std::vector<const Source*> sources_;
  Window& window_;
  LinkHeader link_;
  bool takes_fragments_;
  size_t sequence_at_;                   // in a frame of ESP
  std::vector<uint64_t> next_number_;    // by stream
  std::vector<uint64_t> last_sequence_;  // by tunnel
  uint64_t frames_ = 0;                  // arrived, or given up on
  Instant last_arrival_;
  uint64_t empty_polls_ = 0;
  std::vector<Sample> samples_;
  bool is_sampling_ = false;  // the last packet
  Totals totals_;
};

}  // namespace warpseal::bench
