#pragma once

#include "pipeline/lane/responder.h"

namespace warpseal {

// Plain port to cipher port: the steps before and after the engine (RFC 4303 section 3.3).
class Outbound {
 public:
  Outbound(LaneContext& context, Responder& responder) : context_(context), responder_(responder) {}

  // Takes a valid IPv4 packet; the scheduler has room for it. Call end_burst() after a burst.
  void admit(rte_mbuf* packet) {
    const Ipv4Packet ip = ip_of(packet);
    if (unmatched_count_ == 0 && shortcut_ != nullptr &&
        shortcut_->admits_outbound(ip.source(), ip.destination())) {
      return encapsulate(packet, shortcut_tunnel_);
    }
    unmatched_[unmatched_count_++] = packet;
  }
  void end_burst();

  void finish(const Ticket& ticket, const Job& job, JobResult result) {
    if (result.status != JobStatus::kDone) {
      return context_.ledger.drop(ticket.packet, Side::kPlain, Drop::kEngineFailure);
    }
    Tunnel& tunnel = context_.fabric.tunnels[ticket.tunnel];
    tunnel.encrypted.add(job.length);
    context_.egress.cipher.send_ip(ticket.packet, tunnel.spec.remote, context_.now);
  }

 private:
  void encapsulate(rte_mbuf* packet, uint32_t tunnel_index);

  LaneContext& context_;
  Responder& responder_;
  // Packets that wait for the index, which is fastest with many at once.
  std::array<rte_mbuf*, limits::kBurst> unmatched_{};
  size_t unmatched_count_ = 0;
  // Packets come in runs of one tunnel. None takes the shortcut past one that waits.
  const TunnelSpec* shortcut_ = nullptr;
  uint32_t shortcut_tunnel_ = TunnelIndex::kNone;
};

}  // namespace warpseal
