#include "pipeline/lane/handover.h"

#include <bit>

namespace warpseal {

Inboxes::Inboxes(size_t lanes) : rings_(lanes) {
  for (auto& rings : rings_) {
    for (const Side side : kSides) {
      rings[side].reset(
          created_by_dpdk(rte_ring_create(unique_dpdk_name("inbox").c_str(), limits::kInboxPackets,
                                          SOCKET_ID_ANY, RING_F_SC_DEQ),
                          "a lane's inbox"));
    }
  }
}

Handover::Handover(const Inboxes& inboxes, size_t lane, Side side, Ledger& ledger)
    : side_(side), ledger_(ledger), inbox_(inboxes.of(lane, side)), outboxes_(inboxes.lanes()) {
  for (size_t i = 0; i < outboxes_.size(); ++i) outboxes_[i].ring = inboxes.of(i, side);
}

void Handover::flush() {
  for (; waiting_ != 0; waiting_ &= waiting_ - 1) {
    Outbox& outbox = outboxes_[std::countr_zero(waiting_)];
    const Burst packets(outbox.packets.data(), outbox.count);
    const size_t taken = rte_ring_mp_enqueue_burst(
        outbox.ring, reinterpret_cast<void**>(packets.data()), packets.size(), nullptr);
    ledger_.drop(packets.subspan(taken), side_, Drop::kLaneFull);
    outbox.count = 0;
  }
}

}  // namespace warpseal
