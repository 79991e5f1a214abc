#include "pipeline/lane/handoff.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace warpseal {

HandoffRings::HandoffRings(size_t lanes) : rings_(lanes) {
  for (auto& rings : rings_) {
    for (const Side side : kSides) {
      rings[side].reset(created_by_dpdk(
          rte_ring_create(unique_dpdk_name("inbox").c_str(), limits::kHandoffRingPackets,
                          SOCKET_ID_ANY, RING_F_SC_DEQ),
          "a lane's inbox"));
    }
  }
}

Handoff::Handoff(const HandoffRings& inboxes, size_t lane, Side side, Stats& stats)
    : side_(side), stats_(stats), inbox_(inboxes.of(lane, side)), outboxes_(inboxes.lanes()) {
  for (size_t i = 0; i < outboxes_.size(); ++i) outboxes_[i].ring = inboxes.of(i, side);
}

void Handoff::offer_outboxes(Instant now) {
  for (uint64_t left = waiting_; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    Outbox& outbox = outboxes_[lane];
    const Burst packets(outbox.packets.data(), outbox.count);
    size_t gone = rte_ring_mp_enqueue_burst(outbox.ring, reinterpret_cast<void**>(packets.data()),
                                            packets.size(), nullptr);
    outbox.refused_since =
        gone != 0 ? std::nullopt : std::optional(outbox.refused_since.value_or(now));
    // A lane that is stuck must not hold up the others' tunnels.
    if (outbox.refused_since && now - *outbox.refused_since >= limits::kHandoffStall) {
      stats_.drop(packets, side_, Drop::kLaneFull);
      gone = packets.size();
    }
    std::shift_left(packets.begin(), packets.end(), static_cast<ptrdiff_t>(gone));
    outbox.count -= gone;
    if (outbox.count == 0) waiting_ ^= uint64_t{1} << lane;
  }
}

void Handoff::drop_all(Drop reason) {
  for (Outbox& outbox : outboxes_) {
    stats_.drop(Burst(outbox.packets).first(std::exchange(outbox.count, 0)), side_, reason);
  }
  waiting_ = 0;
  for (std::array<rte_mbuf*, limits::kBurst> room; !empty();) {
    stats_.drop(take(room), side_, reason);
  }
}

}  // namespace warpseal
