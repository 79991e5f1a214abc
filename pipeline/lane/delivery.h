#pragma once

#include "pipeline/ipsec/epoch_ring.h"
#include "pipeline/ipsec/tunnel_mode.h"
#include "pipeline/lane/esn_search.h"
#include "pipeline/lane/router.h"
#include "pipeline/net/tcp.h"

namespace warpseal {

// From the engine to the plain port (RFC 4303 section 3.4.4; RFC 4301 section 5.2, step 4).
class Delivery {
 public:
  Delivery(LaneContext& context, Router& router, EsnSearch& esn_search)
      : context_(context),
        router_(router),
        esn_search_(esn_search),
        plain_(&context.interface(Side::kPlain)) {}

  // For a job that opened a packet. Its note is the outer TOS.
  WARPSEAL_HOT void finish(const Ticket& ticket, const Job& job, JobResult result) {
    rte_mbuf* packet = ticket.packet;
    auto& sa = static_cast<InboundSa&>(*ticket.sa);
    const Ipv4Packet inner({job.payload, result.length});
    if (!is_ordinary(result, inner, sa)) return finish_any(packet, sa, job, result);
    if (!accept(packet, sa, job)) return;
    if (!esp::merge_ecn(job.note, inner)) return drop(packet, Drop::kCongestion);
    sa.count(inner.size());
    set_ip(packet, inner.bytes());
    inner.decrement_ttl();
    context_.egress.plain.send_ipv4(packet, job.payload, inner.destination(), context_.now);
  }

  // Drops a packet that has not proved to be the peer's.
  WARPSEAL_COLD void refuse(rte_mbuf* packet, InboundSa& sa, Drop reason, uint64_t sequence);

  void follow_tables() { plain_ = &context_.interface(Side::kPlain); }

 private:
  // A quick test for most of the packets that finish_any() would only pass on.
  WARPSEAL_HOT bool is_ordinary(JobResult result, const Ipv4Packet& inner,
                                const InboundSa& sa) const {
    return usually(result.status == JobStatus::kDone && result.next_header == protocol::kIpv4) &&
           usually(inner.size() >= Ipv4Header::kBytes) && usually(inner.is_plainly_valid()) &&
           usually(sa.recent_selector.contains(inner.addresses())) &&
           usually(sa.pass.covers(sa.bytes.value() + inner.size())) && usually(inner.ttl() > 1) &&
           usually(inner.size() <= plain_mtu_) && usually(!tcp::may_be_syn(inner)) &&
           usually(!plain_->owns(inner.destination()));
  }

  // Only now, authenticated and in order, may it move the window. Its twin may just have done so.
  WARPSEAL_HOT bool accept(rte_mbuf* packet, InboundSa& sa, const Job& job) {
    if (sa.epochs != nullptr) sa.epochs->release(job.key, true);
    if (usually(sa.window.accept(job.sequence))) return true;
    drop(packet, Drop::kReplay);
    return false;
  }

  void finish_any(rte_mbuf* packet, InboundSa& sa, const Job& job, JobResult result);
  void follow_peer(InboundSa& sa, const TunnelHeader& way, const IpPacket& outer);
  void deliver_frame(rte_mbuf* packet, InboundSa& sa, Bytes payload);
  void deliver_ip(rte_mbuf* packet, InboundSa& sa, const IpPacket& inner, uint8_t outer_tos);
  bool tunnel_admits(rte_mbuf* packet, const Tunnel& tunnel);
  bool counts(rte_mbuf* packet, InboundSa& sa, size_t bytes);
  void extend_pass(InboundSa& sa, QuickPass::State seen, const Tunnel& tunnel,
                   const IpPacket& inner);
  static size_t mtu_back(const InboundSa& sa);
  WARPSEAL_COLD void drop(rte_mbuf* packet, Drop reason);

  LaneContext& context_;
  Router& router_;
  EsnSearch& esn_search_;
  const Interface* plain_;
  size_t plain_mtu_ = plain_->port.mtu();
};

}  // namespace warpseal
