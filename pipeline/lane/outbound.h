#pragma once

#include "pipeline/lane/responder.h"

namespace warpseal {

// Plain port to cipher port: the steps before and after the engine (RFC 4303 section 3.3).
class Outbound {
 public:
  Outbound(LaneContext& context, Responder& responder) : context_(context), responder_(responder) {}

  // Takes at most a burst of valid IPv4 packets; the scheduler has room for them.
  void admit(Burst packets);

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
};

}  // namespace warpseal
