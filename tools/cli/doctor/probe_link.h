#pragma once

#include "common/time.h"
#include "pipeline/io/port.h"

namespace warpseal::cli {

// A test frame. Its addresses are from the benchmarking range.
struct Probe {
  static constexpr uint16_t kVlan = 100;  // in each of its tags

  size_t ip_bytes = 46;
  unsigned tags = 0;
  std::optional<Mac> to = {};  // none: the receiving port
  uint8_t flow = 0;
  std::optional<uint32_t> spi = {};  // ESP, or else UDP
};

// One way between two ports that have started, or over one that is looped.
class ProbeLink {
 public:
  ProbeLink(Port& sender, Port& receiver, const PacketPool& pool);

  struct Fate {
    enum : uint8_t { kLost, kChanged, kIntact } state = kLost;
    uint16_t queue = 0;
  };
  // A few at a time, so that no ring overflows. It gives up after the first few with a loss.
  std::vector<Fate> send(std::span<const Probe> probes);

  struct Rates {
    double sent;  // frames per second
    double received;
  };
  // As fast as this one thread can both send and receive.
  Rates flood(size_t ip_bytes, Duration time);

 private:
  std::vector<uint8_t> frame_for(const Probe& probe, uint32_t number) const;
  // Returns how many the port took.
  size_t transmit(std::span<const std::vector<uint8_t>> frames);
  // Calls take(frame, number, queue) for each frame of the current run.
  template <class Take>
  void receive(const Take& take);

  Port& sender_;
  Port& receiver_;
  const PacketPool& pool_;
  uint32_t run_;  // ends each frame, with its number
};

}  // namespace warpseal::cli
