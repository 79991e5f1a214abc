#pragma once

#include "pipeline/engine/scheduler.h"
#include "pipeline/io/host_queues.h"
#include "pipeline/ipsec/classifier.h"
#include "pipeline/lane/egress.h"
#include "pipeline/lane/handoff.h"
#include "pipeline/lane/herald.h"
#include "pipeline/lane/pending_queue.h"
#include "pipeline/lane/prefetcher.h"

namespace warpseal {

// What a reload changes. It is replaced as a whole, and a lane turns to the new one between steps.
struct Snapshot {
  BySide<std::shared_ptr<const Interface>> interfaces;
  std::shared_ptr<const TunnelTable> tunnels;
  std::shared_ptr<const PolicyTable> policies;
  TraceSessions sessions = {};
};

// What all lanes share. It outlives them.
struct Fabric {
  const PacketPool& pool;
  const std::atomic<const Snapshot*>& tables;
  SharedState& shared;
  const HandoffRings& inboxes;
  BySide<const HostQueues*> hosts;  // null without a host port
  Engine& engine;
  SchedulerSettings scheduler;
};

// What the parts of one lane share, and no other lane touches.
struct LaneContext {
  LaneContext(const Fabric& shared, size_t lane_index, NumaNode node)
      : fabric(shared),
        lane(lane_index),
        tables(fabric.tables),
        scheduler(fabric.engine, fabric.scheduler, node, limits::kFailoverTimeout),
        egress{make_egress(Side::kPlain), make_egress(Side::kCipher)},
        handoff{{fabric.inboxes, lane, Side::kPlain, stats},
                {fabric.inboxes, lane, Side::kCipher, stats}},
        waiting{{Side::kPlain, stats}, {Side::kCipher, stats}},
        classifier(policies(), tunnels(), lane),
        herald(fabric.shared.events[lane]) {}

  const Interface& interface(Side side) const { return *tables->interfaces[side]; }
  const TunnelTable& tunnels() const { return *tables->tunnels; }
  const PolicyTable& policies() const { return *tables->policies; }
  uint32_t own_fragment_id() const { return static_cast<uint32_t>(now.time_since_epoch().count()); }

  void tell_trace(rte_mbuf* packet, const Decision& decision) {
    Tracer& tracer = stats.tracer;
    if (!tracer.is_tracing()) [[likely]]
      return;
    if (decision.is_listed()) {
      tracer.note_name(packet, TraceRecord::kByPolicy, policies()[decision.policy].name);
    }
    if (decision.tunnel != nullptr) {
      tracer.note_name(packet, TraceRecord::kForTunnel, decision.tunnel->spec.name);
    }
  }

  const Fabric fabric;
  const uint32_t lane;
  const Snapshot* tables;
  uint64_t released = 0;  // the revision
  Instant now;            // of the current step
  Prefetcher lookahead;
  Stats stats;
  Scheduler scheduler;
  BySide<Egress> egress;
  BySide<Handoff> handoff;
  BySide<PendingQueue> waiting;
  Classifier classifier;
  Herald herald;

 private:
  Egress make_egress(Side side) {
    const size_t in_flight = fabric.scheduler.depth * fabric.scheduler.batch_packets;
    return {interface(side), side, lane, in_flight, fabric.pool, stats};
  }
};

}  // namespace warpseal
