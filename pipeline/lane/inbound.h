#pragma once

#include "pipeline/lane/delivery.h"
#include "pipeline/lane/endpoint.h"
#include "pipeline/lane/reception.h"

namespace warpseal {

// Cipher port to plain port: the steps up to the engine (RFC 4303 sections 3.4.2 and 3.4.3).
class Inbound {
 public:
  Inbound(LaneContext& context, Discovery& discovery, Responder& responder, Router& router,
          Endpoint& endpoint)
      : context_(context),
        endpoint_(endpoint),
        reception_(context, discovery, responder),
        delivery_(context, router, esn_search_) {}

  // The scheduler and the waiting room have room for all of them.
  void admit(Burst frames, bool from_port);
  // Takes up the packets whose epochs have been built, and says whether there were any.
  bool resume();
  // Finishes the run of jobs, other than sealing ones, that begins at `first`, and returns its end.
  size_t finish(const Scheduler::Finished& batch, size_t first);
  // For each such job of a batch that failed.
  void write_off(const Ticket& ticket, const Job& job);
  EsnSearch& esn_search() { return esn_search_; }

  // After each revision, and after new tables.
  void check_shortcut() {
    if (shortcut_.sa != nullptr && shortcut_.sa->is_retired) shortcut_ = {};
  }
  void follow_tables() {
    reception_.follow_tables();
    delivery_.follow_tables();
  }

 private:
  struct Carried {
    rte_mbuf* packet;
    Bytes esp;
    uint8_t outer_tos;

    static Carried in(rte_mbuf* packet) {
      const IpPacket outer = ip_of(packet);
      return {packet, esp::esp_in(outer.next_layer()), outer.tos()};
    }
  };

  struct Arrival {
    Bytes ciphertext;  // empty if its length is wrong
    uint64_t sequence;
    uint8_t outer_tos;
  };

  // Packets come in runs of one SA, and those need no look-up.
  struct Shortcut {
    uint64_t spi = UINT64_MAX;  // wider than any
    InboundSa* sa = nullptr;
  };

  [[gnu::noinline]] void admit_any(rte_mbuf* packet);
  void match(const Carried& carried);
  void match_the_rest();
  void take(const Carried& carried, InboundSa& sa);
  static Arrival examine(const Carried& carried, const InboundSa& sa);
  bool passes(const Arrival& arrival, rte_mbuf* packet, InboundSa& sa);
  void start(const Arrival& arrival, Operation operation, KeySlot key, const Ticket& ticket);
  bool open_if_built(const Arrival& arrival, rte_mbuf* packet, InboundSa& sa);
  WARPSEAL_COLD void hold(rte_mbuf* packet, InboundSa& sa, Epoch epoch);
  void verify(const Arrival& arrival, InboundSa& sa, uint16_t seat);
  bool resume(InboundSa& sa, uint16_t seat);
  // For each job that only verified, in their order.
  void note_proof(JobStatus status);
  WARPSEAL_COLD size_t finish_among_probes(const Scheduler::Finished& batch, size_t first);
  WARPSEAL_COLD void drop_unknown(rte_mbuf* packet);
  WARPSEAL_COLD void drop(rte_mbuf* packet, Drop reason);

  LaneContext& context_;
  Endpoint& endpoint_;
  Reception<Side::kCipher> reception_;
  EsnSearch esn_search_{context_};
  Delivery delivery_;
  Shortcut shortcut_;
  // Packets that wait for the index, which is fastest with many at once.
  std::array<Carried, limits::kMaxRxBurst> unmatched_{};
  size_t unmatched_count_ = 0;
};

}  // namespace warpseal
