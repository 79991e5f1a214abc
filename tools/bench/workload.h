#pragma once

#include <rte_mbuf_dyn.h>

#include "common/time.h"
#include "pipeline/io/packet.h"
#include "tools/bench/core_plan.h"
#include "tools/testbed/reference_esp.h"

namespace warpseal::bench {

// Which packet this is. It travels in the mbuf, where the gateway does not look.
struct Stamp {
  Instant due;      // only if it is timed
  uint64_t number;  // within its flow
  uint32_t tunnel;
  uint16_t flow;
  uint16_t size;  // of the inner packet

  // Primes, so that the samples fall on every place in a batch and every size in a mix.
  bool is_checked() const { return number % 1021 == 0; }
  static bool is_timed(uint64_t number) { return number % 17 == 0; }
};

inline constexpr Mac kSourceMac{2, 0, 0, 0, 0, 2};
inline constexpr Mac kFarHostMac{2, 0, 0, 0, 0, 3};  // at layer 2

// The tunnels of a run, and the content of every packet as a function of its stamp, so that a sink
// can tell what should have arrived. Any thread may use it.
class Workload {
 public:
  // The ports' devices, the cores and the state folder are left to the caller.
  static Config make_config(const GatewayOptions& options);

  // Makes one flow's stamps in turn.
  struct Stamper {
    uint16_t flow;
    uint64_t number;
    std::span<const uint32_t> tunnels;
    std::span<const uint16_t> sizes;
    size_t next_tunnel;
    size_t next_size;

    // Field by field: a copy of a stamp that was just put together would wait for its stores.
    void write(Stamp& stamp) {
      stamp.due = {};
      stamp.number = number++;
      stamp.tunnel = tunnels[next_tunnel];
      stamp.flow = flow;
      stamp.size = sizes[next_size];
      if (++next_tunnel == tunnels.size()) next_tunnel = 0;
      if (++next_size == sizes.size()) next_size = 0;
    }
  };

  // DPDK is started.
  Workload(const GatewayOptions& options, const Config& config, const CorePlan& plan);

  bool encrypts() const { return encrypt_; }
  size_t mean_size() const { return mean_size_; }
  size_t flows() const { return flows_.size(); }
  const Flow& flow(size_t index) const { return flows_[index]; }
  Stamper stamper(uint16_t flow, uint64_t number) const;

  Stamp& stamp_of(rte_mbuf* packet) const {
    return *RTE_MBUF_DYNFIELD(packet, stamp_offset_, Stamp*);
  }

  // For decryption, where a tunnel has one flow.
  uint64_t sequence_of(const Stamp& stamp) const {
    return stamp.number / tunnels_by_group_[flows_[stamp.flow].group].size() + 1;
  }

  // As a peer with the same epoch_bytes would have it. It serves the other suites too.
  Iv iv_of(uint64_t sequence) const {
    return Epoch{1, (sequence - 1) / packets_per_epoch_}.iv((sequence - 1) % packets_per_epoch_);
  }

  // `to` has the stamp's size.
  void write_inner(Bytes to, const Stamp& stamp) const;
  // What ESP carries: the inner packet, at layer 2 with its frame and EtherIP.
  size_t payload_bytes(size_t inner_bytes) const { return inner_bytes + around_inner_; }
  void write_payload(Bytes to, const Stamp& stamp) const;
  uint8_t next_header() const { return is_layer2() ? protocol::kEtherIp : protocol::kIpv4; }
  // For ESP from the tunnels' peer.
  static void write_outer_header(Bytes outer, uint64_t sequence);

  bool is_layer2() const { return around_inner_ != 0; }
  size_t cipher_mtu() const { return config_.cipher.mtu; }
  // Into how many each outer packet is cut.
  size_t fragments() const { return fragments_; }

  size_t tunnels() const { return config_.tunnels.size(); }
  const TunnelConfig& tunnel(uint32_t index) const { return config_.tunnels[index]; }
  ReferenceEsp make_reference(uint32_t tunnel) const;

 private:
  const Config& config_;
  bool encrypt_;
  std::vector<uint16_t> sizes_;
  size_t mean_size_;
  size_t around_inner_;
  bool dont_fragment_;
  size_t fragments_;
  std::vector<Flow> flows_;
  std::vector<std::vector<uint32_t>> tunnels_by_group_;  // each shuffled
  std::vector<uint8_t> noise_;
  uint64_t packets_per_epoch_;
  int stamp_offset_;
};

}  // namespace warpseal::bench
