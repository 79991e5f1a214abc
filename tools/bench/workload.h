#pragma once

#include <rte_mbuf_dyn.h>

#include "common/time.h"
#include "pipeline/port/packet.h"
#include "tools/bench/options.h"
#include "tools/testbed/reference_esp.h"

namespace warpseal::bench {

// Which packet this is. It travels in the mbuf, where the gateway does not look.
struct Stamp {
  Instant due;
  uint64_t number;  // within its flow
  uint32_t flow;    // one source's stream into one queue
};

// The tunnels of a run, and the content of every packet as a function of its stamp, so that a sink
// can tell what should have arrived. Any thread may use it.
class Workload {
 public:
  // The ports' devices, the cores and the state folder are left to the caller.
  static Config make_config(const GatewayOptions& options);

  // DPDK is started.
  Workload(const GatewayOptions& options, const Config& config, size_t flows_per_queue);

  bool encrypts() const { return encrypt_; }
  size_t queues() const { return tunnels_by_queue_.size(); }
  size_t flows() const { return queues() * flows_per_queue_; }
  size_t queue_of(uint32_t flow) const { return flow / flows_per_queue_; }

  Stamp& stamp_of(rte_mbuf* packet) const {
    return *RTE_MBUF_DYNFIELD(packet, stamp_offset_, Stamp*);
  }

  size_t size_of(const Stamp& stamp) const { return sizes_[stamp.number % sizes_.size()]; }
  uint32_t tunnel_of(const Stamp& stamp) const {
    const std::vector<uint32_t>& tunnels = tunnels_by_queue_[queue_of(stamp.flow)];
    return tunnels[stamp.number % tunnels.size()];
  }
  // For decryption, where a queue has one flow.
  uint64_t sequence_of(const Stamp& stamp) const {
    return stamp.number / tunnels_by_queue_[queue_of(stamp.flow)].size() + 1;
  }

  // As a peer with the same epoch_bytes would have it. It serves the other suites too.
  Iv iv_of(uint64_t sequence) const {
    return Epoch{1, (sequence - 1) / packets_per_epoch_}.iv((sequence - 1) % packets_per_epoch_);
  }

  // `to` has size_of() bytes.
  void write_inner(Bytes to, const Stamp& stamp) const;
  // For a frame that will hold `esp_bytes` of ESP from the tunnel's peer.
  static void write_outer_header(uint8_t* to, size_t esp_bytes);

  size_t tunnels() const { return config_.tunnels.size(); }
  ReferenceEsp make_reference(uint32_t tunnel) const;

 private:
  const Config& config_;
  bool encrypt_;
  std::vector<uint16_t> sizes_;
  size_t flows_per_queue_;
  std::vector<std::vector<uint32_t>> tunnels_by_queue_;  // each shuffled
  std::vector<uint8_t> noise_;
  uint64_t packets_per_epoch_;
  int stamp_offset_;
};

}  // namespace warpseal::bench
