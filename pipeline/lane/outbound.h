#pragma once

#include "pipeline/keys/epoch_ring.h"
#include "pipeline/keys/random.h"
#include "pipeline/lane/responder.h"
#include "pipeline/lane/waiting_room.h"

namespace warpseal {

// Plain port to cipher port: the steps before and after the engine (RFC 4303 section 3.3).
class Outbound {
 public:
  Outbound(LaneContext& context, Responder& responder)
      : context_(context),
        responder_(responder),
        waiting_(context.fabric.tunnels.size(), Side::kPlain, context.ledger) {}

  // Takes a valid IPv4 packet; the scheduler and the waiting room have room for it. Call
  // end_burst() after a burst.
  void admit(rte_mbuf* packet) {
    const Ipv4Packet ip = ip_of(packet);
    if (unmatched_count_ == 0 && shortcut_ != nullptr &&
        shortcut_->admits_outbound(ip.source(), ip.destination())) {
      return take(packet, shortcut_tunnel_);
    }
    unmatched_[unmatched_count_++] = packet;
  }
  void end_burst();
  // Takes up the packets whose epochs have been built, and says whether there were any.
  bool resume();
  WaitingRoom& waiting() { return waiting_; }
  const WaitingRoom& waiting() const { return waiting_; }

  void finish(const Ticket& ticket, const Job& job, JobResult result) {
    Tunnel& tunnel = context_.fabric.tunnels[ticket.tunnel];
    if (tunnel.outbound_epochs != nullptr) tunnel.outbound_epochs->release(job.key);
    if (result.status != JobStatus::kDone) {
      return context_.ledger.drop(ticket.packet, Side::kPlain, Drop::kEngineFailure);
    }
    tunnel.encrypted.add(job.length);
    context_.egress.cipher.send_ip(ticket.packet, tunnel.spec.remote, context_.now);
  }

 private:
  void take(rte_mbuf* packet, uint32_t tunnel_index);
  void encapsulate(rte_mbuf* packet, Tunnel& tunnel, uint32_t tunnel_index);

  LaneContext& context_;
  Responder& responder_;
  WaitingRoom waiting_;
  RandomIvs random_ivs_;
  // Packets that wait for the index, which is fastest with many at once.
  std::array<rte_mbuf*, limits::kMostIntake> unmatched_{};
  size_t unmatched_count_ = 0;
  // Packets come in runs of one tunnel. None takes the shortcut past one that waits.
  const TunnelSpec* shortcut_ = nullptr;
  uint32_t shortcut_tunnel_ = TunnelIndex::kNone;
};

}  // namespace warpseal
