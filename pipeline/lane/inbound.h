#pragma once

#include "pipeline/lane/reassembler.h"
#include "pipeline/lane/responder.h"

namespace warpseal {

// Cipher port to plain port: the steps before and after the engine (RFC 4303 section 3.4).
class Inbound {
 public:
  Inbound(LaneContext& context, Responder& responder)
      : context_(context), responder_(responder), reassembler_(context) {}

  // Takes a valid IPv4 packet that carries ESP to one of our addresses; the scheduler has room.
  void admit(rte_mbuf* packet);
  void finish(const Ticket& ticket, const Job& job, JobResult result);

  void expire_fragments(Instant now) { reassembler_.expire(now); }

 private:
  rte_mbuf* take_fragment(rte_mbuf* fragment);
  uint32_t find_tunnel(Spi spi);
  void submit(rte_mbuf* packet);
  void forward(rte_mbuf* packet, const Ipv4Packet& inner);
  void drop(rte_mbuf* packet, Drop reason) { context_.ledger.drop(packet, Side::kCipher, reason); }

  LaneContext& context_;
  Responder& responder_;
  Reassembler reassembler_;
  // Packets come in runs of one SA. No SA has SPI 0.
  Spi recent_spi_{0};
  uint32_t recent_tunnel_ = TunnelIndex::kNone;
};

}  // namespace warpseal
