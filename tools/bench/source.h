#pragma once

#include <array>
#include <atomic>

#include "pipeline/io/packet_pool.h"
#include "tools/bench/peer.h"
#include "tools/bench/window.h"
#include "tools/testbed/ring_port.h"

namespace warpseal::bench {

// One timed stretch, as its sources see it.
struct Stretch {
  Instant start;
  Instant end;  // for encryption; decryption ends with its prepared packets
  // Nanoseconds between one stream's packets. With it a source never waits, and what finds the
  // queue full is lost; without it a source keeps its queue as full as its window allows.
  std::optional<double> interval;
};

// One stream's packets. Plaintext is written afresh as it is offered; ESP is prepared beforehand.
class alignas(64) Source {
 public:
  Source(const Workload& workload, uint16_t stream, const PacketPool& pool, const RingPort& port,
         const Mac& gateway_mac, Window& window);

  // For decryption, untimed: reserve() once, then prepare() each share, on any threads.
  void reserve(size_t packets);
  void prepare(size_t share, size_t shares, Peer& peer);

  // `phase`, from 0 to 1, keeps paced streams from sending at the same moments. Without
  // `takes_part` it sends nothing.
  void begin(bool takes_part, double phase);
  // Offers a burst if one is due, and says whether the port took any of it.
  bool step(const Stretch& stretch);

  // For the sink: once it is done, enqueued() is final.
  bool is_done() const { return done_.load(std::memory_order_acquire); }
  uint64_t enqueued() const { return enqueued_ / frames_per_packet_; }
  uint64_t offered() const { return next_.number; }

 private:
  static constexpr size_t kBurst = 64;

  rte_mbuf* new_frame(size_t ip_bytes) const;
  void cut_up(rte_mbuf* packet, Burst parts) const;
  void take_burst(const Stretch& stretch);
  size_t packets_due(const Stretch& stretch, Instant now) const;
  Burst write_plaintext(size_t count);

  const Workload& workload_;
  const PacketPool& pool_;
  const RingPort& port_;
  Window& window_;
  Mac gateway_mac_;
  LinkHeader link_;
  size_t frames_per_packet_;
  std::vector<rte_mbuf*> prepared_;
  std::array<rte_mbuf*, kBurst> written_{};
  Burst waiting_;
  bool is_reserved_ = false;  // in the window
  Workload::Stamper next_;
  uint64_t first_number_ = 0;  // of this stretch
  double phase_ = 0;
  uint64_t enqueued_ = 0;
  alignas(64) std::atomic<bool> done_{false};
};

}  // namespace warpseal::bench
