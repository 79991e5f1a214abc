#include "pipeline/lane/handoff.h"

#include <utility>

namespace warpseal {

HandoffRings::HandoffRings(size_t lanes) : rings_(lanes) {
  for (auto& rings : rings_) {
    for (const Direction direction : kDirections) {
      rings[direction].reset(created_by_dpdk(
          rte_ring_create(unique_dpdk_name("handoff").c_str(), limits::kHandoffRingPackets,
                          SOCKET_ID_ANY, RING_F_SC_DEQ),
          "a lane's handoff ring"));
    }
  }
}

Handoff::Handoff(const HandoffRings& rings, size_t lane, Direction direction, Stats& stats)
    : direction_(direction),
      stats_(stats),
      own_ring_(rings.of(lane, direction)),
      buffers_(rings.lanes()) {
  for (size_t i = 0; i < buffers_.size(); ++i) buffers_[i].ring = rings.of(i, direction);
}

size_t Handoff::enqueue(Buffer& buffer) {
  const Burst packets(buffer.packets.data(), buffer.count);
  const size_t gone = rte_ring_mp_enqueue_burst(
      buffer.ring, reinterpret_cast<void**>(packets.data()), packets.size(), nullptr);
  std::shift_left(packets.begin(), packets.end(), static_cast<ptrdiff_t>(gone));
  buffer.count -= gone;
  return gone;
}

void Handoff::flush_buffers(Instant now) {
  for (uint64_t left = waiting_; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    Buffer& buffer = buffers_[lane];
    buffer.refused_since =
        enqueue(buffer) != 0 ? std::nullopt : std::optional(buffer.refused_since.value_or(now));
    // A lane that is stuck must not hold up the others' tunnels.
    if (buffer.refused_since && now - *buffer.refused_since >= limits::kHandoffStall) {
      drop(Burst(buffer.packets).first(std::exchange(buffer.count, 0)), Drop::kLaneFull);
    }
    if (buffer.count == 0) waiting_ ^= uint64_t{1} << lane;
  }
}

void Handoff::drop(Burst packets, Drop reason) {
  for (rte_mbuf* packet : packets) stats_.drop(packet, direction_, reason);
}

void Handoff::drop_all(Drop reason) {
  for (Buffer& buffer : buffers_) {
    drop(Burst(buffer.packets).first(std::exchange(buffer.count, 0)), reason);
  }
  waiting_ = 0;
  for (std::array<rte_mbuf*, limits::kBurst> room; !empty();) drop(receive(room), reason);
}

}  // namespace warpseal
