#pragma once

#include "pipeline/keys/epoch_ring.h"
#include "pipeline/lane/reassembler.h"
#include "pipeline/lane/responder.h"
#include "pipeline/lane/waiting_room.h"

namespace warpseal {

// Cipher port to plain port: the steps before and after the engine (RFC 4303 section 3.4).
class Inbound {
 public:
  Inbound(LaneContext& context, Responder& responder)
      : context_(context),
        responder_(responder),
        reassembler_(context),
        waiting_(context.fabric.tunnels.size(), Side::kCipher, context.ledger) {}

  // Takes a valid IPv4 packet that carries ESP to one of our addresses; the scheduler and the
  // waiting room have room.
  void admit(rte_mbuf* packet);
  // Takes up the packets whose epochs have been built, and says whether there were any.
  bool resume();
  WaitingRoom& waiting() { return waiting_; }
  const WaitingRoom& waiting() const { return waiting_; }

  void finish(const Ticket& ticket, const Job& job, JobResult result);

  void expire_fragments(Instant now) { reassembler_.expire(now); }

 private:
  struct Arrival {
    Bytes ciphertext;
    uint64_t sequence;
    Iv iv;
  };

  rte_mbuf* take_fragment(rte_mbuf* fragment);
  uint32_t find_tunnel(Spi spi);
  void submit(rte_mbuf* packet);
  std::optional<Arrival> examine(rte_mbuf* packet, const Tunnel& tunnel);
  void start(const Arrival& arrival, Operation operation, KeySlot key, Ticket ticket);
  bool open_if_built(const Arrival& arrival, const Ticket& ticket);
  void verify(const Arrival& arrival, uint32_t tunnel_index, uint16_t seat);
  bool resume(uint32_t tunnel_index, uint16_t seat);
  void forward(rte_mbuf* packet, const Ipv4Packet& inner);
  void drop(rte_mbuf* packet, Drop reason) { context_.ledger.drop(packet, Side::kCipher, reason); }

  LaneContext& context_;
  Responder& responder_;
  Reassembler reassembler_;
  WaitingRoom waiting_;
  // Packets come in runs of one SA. No SA has SPI 0.
  Spi recent_spi_{0};
  uint32_t recent_tunnel_ = TunnelIndex::kNone;
};

}  // namespace warpseal
