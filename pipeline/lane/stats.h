#pragma once

#include "common/counter.h"
#include "pipeline/lane/drop_reason.h"
#include "pipeline/lane/tracer.h"
#include "pipeline/net/side.h"

namespace warpseal {

// Where a lane's packets came from and went. Summed over all lanes,
//   received + generated = sent + delivered locally + dropped + in flight.
struct Stats {
  struct Accounts {
    Counter received;
    Counter generated;
    Counter sent;
    Counter delivered_locally;
    Counter waiting_for_keys;  // now; a part of what is in flight
    std::array<Counter, kDropNames.size()> dropped;
  };

  // `from` is the side on which the packet arrived. These two leave the buffer to the caller.
  void count_drop(rte_mbuf* packet, Side from, Drop reason) {
    sides[from].dropped[static_cast<size_t>(reason)].add();
    tracer.ended(packet, TraceRecord::kDropped, reason);
  }
  void count_local(rte_mbuf* packet, Side from, TraceRecord::Event end = TraceRecord::kTaken) {
    sides[from].delivered_locally.add();
    tracer.ended(packet, end);
  }

  [[gnu::noinline]] void drop(rte_mbuf* packet, Side from, Drop reason) {
    count_drop(packet, from, reason);
    rte_pktmbuf_free(packet);
  }
  void drop(Burst packets, Side from, Drop reason) {
    for (rte_mbuf* packet : packets) count_drop(packet, from, reason);
    rte_pktmbuf_free_bulk(packets.data(), packets.size());
  }
  void deliver_locally(rte_mbuf* packet, Side from) {
    count_local(packet, from);
    rte_pktmbuf_free(packet);
  }

  BySide<Accounts> sides;
  Tracer tracer;
};

}  // namespace warpseal
