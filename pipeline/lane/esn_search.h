#pragma once

#include "pipeline/engine/scheduler.h"
#include "pipeline/io/packet_pool.h"
#include "pipeline/ipsec/shared_state.h"

namespace warpseal {

// Finds the high half of a peer's sequence numbers again, after this end has lost its state or more
// than 2^32 packets (RFC 4303 appendix A3). It tries ever higher ones on copies of one packet, so
// forgeries can set it off but cost no real packet. A lane searches for one SA at a time,
// and lets the supervisor see whether the peer disagrees about ESN instead.
class EsnSearch {
 public:
  EsnSearch(SharedState& shared, uint32_t lane, Scheduler& scheduler, const PacketPool& pool)
      : shared_(shared), lane_(lane), scheduler_(scheduler), pool_(pool) {}

  void note_auth_failure(InboundSa& sa, Instant now);

  // Meanwhile the lane shows it packets before the engine, which works in place.
  bool wants_sample() const { return wants_sample_; }
  WARPSEAL_COLD void consider(const rte_mbuf* packet, InboundSa& sa);
  // Once a millisecond.
  void tick(Instant now);
  void give_up();

  // For each job of its own. After a failed batch the engine may still write to the buffer.
  void complete(const Ticket& ticket, const Job& job, JobResult result, bool may_be_written);

 private:
  void probe(InboundSa& sa, Instant now);

  SharedState& shared_;
  uint32_t lane_;
  Scheduler& scheduler_;
  const PacketPool& pool_;
  bool wants_sample_ = false;
  std::optional<Spi> spi_;  // not the SA, which may end meanwhile
  Instant gives_up_waiting_;
  rte_mbuf* sample_ = nullptr;
  uint64_t highest_ = 0;  // of the window, when the sample was taken
  uint32_t tried_ = 0;
  size_t probes_ = 0;  // with the engine
};

}  // namespace warpseal
