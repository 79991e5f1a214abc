#pragma once

#include "pipeline/lane/lane.h"
#include "tools/bench/window.h"
#include "tools/bench/workload.h"

namespace warpseal::bench {

// How much the lanes can take without dropping any, at full rate. Nothing else in the benchmark
// knows how packets move between lanes.
class LaneLimits {
 public:
  LaneLimits(const GatewayOptions& options, std::span<const std::unique_ptr<Lane>> lanes)
      : options_(options),
        lanes_(lanes),
        has_epochs_(options.suite->has_epochs()),
        // A lane's burst is in neither its queue nor its count. A handoff ring gets half the rest.
        before_keys_((limits::kPendingPerSa - limits::kMaxRxBurst) /
                     (options.spread || options.wrong_queue ? 2 : 1)),
        handoff_(lanes.size()) {}

  // While nothing is in flight.
  void reset() {
    for (size_t lane = 0; lane < lanes_.size(); ++lane) handoff_[lane].reset(handoff_edge(lane));
  }

  // For a stream whose packets cross the handoff ring of `owner`, its SAs' lane; otherwise null.
  Window* handoff_window(const Workload& workload, const PacketStream& stream, size_t owner) {
    const bool is_handed_off =
        stream.queue != stream.group && !max_for_reassembly(workload) && !is_all_shared(workload);
    return is_handed_off ? &handoff_[owner] : nullptr;
  }
  Window::Edge handoff_edge(size_t owner) const {
    const uint64_t passed = lanes_[owner]->activity().from_handoff.value();
    return {passed, room_before_keys(limits::kHandoffRingPackets - 1)};
  }

  // How many of so many packets may be on their way to SAs, which may all have to wait for keys.
  // Read how far the packets have come before this: a packet is pending before it counts.
  size_t room_before_keys(size_t packets) const {
    if (!has_epochs_) return packets;
    std::atomic_signal_fence(std::memory_order_acquire);
    size_t pending = 0;
    for (const auto& lane : lanes_) {
      pending += lane->stats().pending.outbound.value() + lane->stats().pending.inbound.value();
    }
    return std::min(packets, before_keys_ - std::min(before_keys_, pending));
  }

  // For one group, from source to sink. A helper has room for only so many outbound packets.
  std::optional<size_t> max_in_flight(const Workload& workload) const {
    if (const auto packets = max_for_reassembly(workload)) return packets;
    if (!workload.encrypts() || !(options_.spread || options_.wrong_queue)) return std::nullopt;
    return (is_all_shared(workload) ? limits::kSharedPackets * 7 / 8
                                    : limits::kSharedPackets / 2 - 1) /
           workload.fragments();
  }

 private:
  // Whether helpers take over whatever would fill the owner's handoff ring.
  bool is_all_shared(const Workload& workload) const {
    return workload.encrypts() && options_.tunnels == 1 && !has_epochs_ &&
           workload.fragments() == 1;
  }
  // One lane reassembles for all groups, so where fragments arrive, no lane's counters tell of just
  // one.
  std::optional<size_t> max_for_reassembly(const Workload& workload) const {
    if (!options_.decrypt || workload.fragments() == 1 || (lanes_.size() == 1 && !has_epochs_)) {
      return std::nullopt;
    }
    const size_t frames = has_epochs_ ? limits::kPendingPerSa : limits::kHandoffRingPackets - 1;
    return std::max(limits::kBurst, frames / workload.fragments() / options_.groups());
  }

  const GatewayOptions& options_;
  std::span<const std::unique_ptr<Lane>> lanes_;
  bool has_epochs_;
  size_t before_keys_;
  std::vector<Window> handoff_;  // by lane; its counter is for both directions
};

}  // namespace warpseal::bench
