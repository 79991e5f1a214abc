#pragma once

#include "pipeline/ipsec/random.h"
#include "pipeline/lane/reception.h"
#include "pipeline/lane/router.h"

namespace warpseal {

// Plain port to cipher port: the steps before and after the engine (RFC 4303 section 3.3). Each has
// a quick form for ordinary IPv4 in IPv4, and one named "any".
class Outbound {
 public:
  Outbound(LaneContext& context, Discovery& discovery, Responder& responder, Router& router)
      : context_(context), router_(router), reception_(context, discovery, responder) {}

  // The scheduler and the waiting room have room for all of them.
  void admit(Burst frames, bool from_port);
  // Takes up the packets whose epochs have been built, and says whether there were any.
  bool resume();
  // Finishes the run of sealing jobs that begins at `first`, and returns its end.
  size_t finish(const Scheduler::Finished& batch, size_t first);

  // After each revision, and after new tables.
  void check_shortcut();
  void follow_tables();

 private:
  // Packets come in runs of one SA, and those need no look-up.
  struct Shortcut {
    AddressRange selector;
    OutboundSa* sa = nullptr;
    const Tunnel* tunnel = nullptr;
    const ChildSaMap* keying = nullptr;  // that chose it
  };

  void defer(rte_mbuf* packet);
  void match_the_rest();
  void open_shortcut(const Tunnel& tunnel, const IpPacket& ip);
  [[gnu::noinline]] void classify(rte_mbuf* packet);
  OutboundSa* first_up(const Decision& decision, const IpPacket& ip);
  [[gnu::noinline]] void admit_frames(Burst frames, const Tunnel& tunnel);
  void take(rte_mbuf* packet, const Ipv4Packet& inner, OutboundSa& sa);
  [[gnu::noinline]] void take_any(rte_mbuf* packet, OutboundSa& sa);
  bool waits_for_key(rte_mbuf* packet, OutboundSa& sa);
  bool may_carry(rte_mbuf* packet, OutboundSa& sa, size_t bytes);
  void seal_any(rte_mbuf* packet, OutboundSa& sa);
  [[gnu::noinline]] void send_any(rte_mbuf* packet, const OutboundSa& sa, const Job& job);

  LaneContext& context_;
  Router& router_;
  Reception<Side::kPlain> reception_;
  Shortcut shortcut_;
  RandomIvs random_ivs_;
  // Packets that wait for the index, which is fastest with many at once.
  std::array<rte_mbuf*, limits::kMaxRxBurst> unmatched_{};
  size_t unmatched_count_ = 0;
};

}  // namespace warpseal
