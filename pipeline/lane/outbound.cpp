#include "pipeline/lane/outbound.h"

#include <utility>

#include "pipeline/ipsec/numbering.h"
#include "pipeline/ipsec/tunnel_mode.h"
#include "pipeline/net/tcp.h"

namespace warpseal {

WARPSEAL_HOT bool Outbound::waits_for_key(rte_mbuf* packet, OutboundSa& sa) {
  if (sa.epochs == nullptr || (!context_.waiting.plain.holds(sa) && sa.epochs->is_ready())) {
    return false;
  }
  context_.waiting.plain.hold(sa, packet);
  return true;
}

WARPSEAL_HOT void Outbound::take(rte_mbuf* packet, const Ipv4Packet& inner, OutboundSa& sa) {
  const OutboundSa::Sending& sending = sa.sending;
  if (!usually(sending.lane == context_.lane)) {
    return context_.handoff.plain.pass(packet, sending.lane);
  }
  const uint64_t bytes = sa.bytes.value() + inner.size();
  if (!usually(inner.ttl() > 1) || !usually(inner.size() <= sending.quick_mtu) ||
      !usually(sa.pass.covers(bytes)) || !usually(!tcp::may_be_syn(inner))) {
    return take_any(packet, sa);
  }
  if (waits_for_key(packet, sa)) return;
  sa.bytes.set(bytes);
  const auto number = Numbering::take(sa, inner.size(), random_ivs_);
  set_ip(packet, esp::write_quick_front(sending, inner, number.sequence, number.iv));
  inner.decrement_ttl();
  context_.scheduler.add(number.job_for(inner.bytes(), protocol::kIpv4), {packet, &sa},
                         context_.now);
}

void Outbound::take_any(rte_mbuf* packet, OutboundSa& sa) {
  const uint32_t lane = sa.sending.lane;
  if (lane != context_.lane) return context_.handoff.plain.pass(packet, lane);
  const TunnelHeader& way = sa.header();
  if (!way.encapsulation.is_layer2) {
    const IpPacket inner = ip_of(packet);
    if (!router_.lets_pass(packet, Origin::kPlainLink, esp::max_length_for(sa, way, inner))) return;
    if (way.encapsulation.clamps_mss) tcp::clamp_mss(inner, sa.inner_mtu(way));
  }
  if (packet->data_len > limits::kMaxFrameBytes ||
      rte_pktmbuf_tailroom(packet) < esp::Framing::kMaxBackBytes) {
    return context_.stats.drop(packet, Side::kPlain, Drop::kTooBig);
  }
  if (!waits_for_key(packet, sa)) seal_any(packet, sa);
}

// If not, it takes the packet.
bool Outbound::may_carry(rte_mbuf* packet, OutboundSa& sa, size_t bytes) {
  Drop reason = Drop::kSaExpired;
  if (context_.herald.allows(sa, sa.used().with_packet(bytes))) {
    if (sa.sequence.can_take()) return true;
    reason = sa.sequence.is_exhausted() ? Drop::kSequenceExhausted : Drop::kSequenceUnreserved;
  }
  context_.stats.drop(packet, Side::kPlain, reason);
  return false;
}

void Outbound::seal_any(rte_mbuf* packet, OutboundSa& sa) {
  const QuickPass::State pass = sa.pass.look();
  const TunnelHeader& way = sa.follow_passage(context_.released);
  const bool is_layer2 = way.encapsulation.is_layer2;
  const size_t bytes = is_layer2 ? packet->data_len : ip_of(packet).size();
  if (!may_carry(packet, sa, bytes)) return;
  sa.bytes.add(bytes);

  const Bytes payload = is_layer2 ? etherip::wrap(frame_of(packet)) : ip_of(packet).bytes();
  if (!is_layer2) IpPacket(payload).decrement_ttl();
  const auto number = Numbering::take(sa, payload.size(), random_ivs_);
  set_ip(packet, esp::write_front(sa, way, payload, number.sequence, number.iv).bytes());
  context_.scheduler.add(number.job_for(payload, esp::next_header_for(way, payload)), {packet, &sa},
                         context_.now);
  if (sa.sending.quick_mtu != 0 && !sa.pass.covers(sa.bytes.value())) {
    const uint64_t numbers_left = sa.sequence.granted() - sa.sequence.last();
    sa.pass.extend(pass, sa.spec.lifetime.quiet_until(sa.used(), sa.reported_state, numbers_left));
  }
}

WARPSEAL_HOT void Outbound::defer(rte_mbuf* packet) {
  shortcut_.selector = {};  // so that none passes this one
  unmatched_[unmatched_count_++] = packet;
}

[[gnu::flatten]] void Outbound::admit(Burst frames, bool from_port) {
  if (const Tunnel& first = context_.tunnels()[0]; first.spec.encapsulation.is_layer2) {
    return admit_frames(frames, first);
  }
  reception_.sort(
      frames, from_port,
      [this](rte_mbuf* packet, const Ipv4Packet& ip) {
        if (!usually(shortcut_.selector.contains(ip.addresses()))) return defer(packet);
        take(packet, ip, *shortcut_.sa);
      },
      [this](rte_mbuf* packet) { defer(packet); });
  if (unmatched_count_ != 0) match_the_rest();
}

void Outbound::admit_frames(Burst frames, const Tunnel& tunnel) {
  OutboundSa* sa = tunnel.child_sas().whole();
  if (sa == nullptr) {
    context_.herald.ask_for(tunnel, std::nullopt, context_.now);
    context_.lookahead = {};
    return context_.stats.drop(frames, Side::kPlain, Drop::kNoSa);
  }
  reception_.pass_all(frames, [&](rte_mbuf* packet) { take_any(packet, *sa); });
}

[[gnu::noinline]] void Outbound::match_the_rest() {
  const Burst packets = Burst(unmatched_).first(std::exchange(unmatched_count_, 0));
  if (!context_.policies().empty()) {
    for (rte_mbuf* packet : packets) classify(packet);
    return;
  }
  std::array<const uint8_t*, limits::kMaxRxBurst> headers;
  std::array<OutboundSa*, limits::kMaxRxBurst> sas;
  for (size_t i = 0; i < packets.size(); ++i) headers[i] = ip_of(packets[i]).bytes().data();
  const Tunnel* last =
      context_.tunnels().match_outbound(std::span(headers).first(packets.size()), sas);
  if (last != nullptr) open_shortcut(*last, ip_of(packets.back()));

  for_each_prefetched(
      packets.size(), TunnelTable::kAhead,
      [&](size_t i) {
        if (sas[i] != nullptr) sas[i]->prefetch();
      },
      [&](size_t i) {
        const IpPacket ip = ip_of(packets[i]);
        // What the index made of an IPv6 header means nothing.
        if (!usually(sas[i] != nullptr) || !usually(!ip.is_ipv6())) return classify(packets[i]);
        take(packets[i], ip.ipv4(), *sas[i]);
      });
}

void Outbound::open_shortcut(const Tunnel& tunnel, const IpPacket& ip) {
  if (ip.is_ipv6() || !context_.tunnels().can_match_alone(tunnel)) return;
  const Flow flow{ip.source(), ip.destination()};
  const ChildSaMap& keying = tunnel.child_sas();
  const auto subnets = tunnel.spec.subnets_for(flow.local, flow.remote);
  if (const auto run = subnets ? keying.sent_alike(*subnets, flow) : std::nullopt) {
    shortcut_ = {{run->subnets.local, run->subnets.remote}, run->sender, &tunnel, &keying};
  }
}

void Outbound::check_shortcut() {
  if (shortcut_.tunnel != nullptr && &shortcut_.tunnel->child_sas() != shortcut_.keying)
    shortcut_ = {};
}

void Outbound::follow_tables() {
  shortcut_ = {};
  reception_.follow_tables();
}

void Outbound::classify(rte_mbuf* packet) {
  const IpPacket ip = ip_of(packet);
  const Decision decision = context_.classifier.decide(ip, Side::kPlain, context_.now);
  if (decision.action != Action::kProtect) {
    return router_.carry_out(decision, packet, Origin::kPlainLink);
  }
  context_.tell_trace(packet, decision);
  OutboundSa* sa = decision.tunnel->child_sas().whole();
  if (sa == nullptr) sa = first_up(decision, ip);
  // Another lane will decide again.
  if (sa == nullptr || sa->sending.lane == context_.lane) {
    context_.classifier.count(decision, Side::kPlain, ip.size());
  }
  if (sa == nullptr) return context_.stats.drop(packet, Side::kPlain, Drop::kNoSa);
  ip.is_ipv6() ? take_any(packet, *sa) : take(packet, ip.ipv4(), *sa);
}

// It asks for the tunnels that it passes over, so that traffic returns to them.
OutboundSa* Outbound::first_up(const Decision& decision, const IpPacket& ip) {
  const auto sender_in = [this](const Tunnel& tunnel, const Flow& flow) {
    OutboundSa* sa = tunnel.child_sas().sender_for(flow);
    if (sa == nullptr) context_.herald.ask_for(tunnel, flow, context_.now);
    return sa;
  };
  return context_.classifier.first_up(decision, ip, context_.now, sender_in);
}

bool Outbound::resume() {
  PendingQueue& waiting = context_.waiting.plain;
  return waiting.drain([&](Sa& waiting_sa, uint16_t seat) {
    auto& sa = static_cast<OutboundSa&>(waiting_sa);
    if (context_.scheduler.room() == 0 || !sa.epochs->is_ready()) return false;
    sa.stalls.add();
    seal_any(waiting[seat].packet, sa);
    return true;
  });
}

// It leaves the mbuf alone, which has long left the nearest cache.
size_t Outbound::finish(const Scheduler::Finished& batch, size_t first) {
  constexpr size_t kAhead = 8;
  const auto [tickets, jobs, results, failed] = batch;
  LaneContext& context = context_;
  size_t i = first;
  for (; i < jobs.size() && jobs[i].operation == Operation::kSeal; ++i) {
    if (usually(i + kAhead < jobs.size()))
      prefetch_to_write(jobs[i + kAhead].payload - kCacheLineBytes / 2);
    context.lookahead.advance(i);
    rte_mbuf* packet = tickets[i].packet;
    const auto& sa = static_cast<const OutboundSa&>(*tickets[i].sa);
    if (sa.epochs != nullptr) sa.epochs->release(jobs[i].key);
    if (results[i].status != JobStatus::kDone) [[unlikely]] {
      context.stats.drop(packet, Side::kPlain, Drop::kEngineFailure);
    } else if (usually(jobs[i].length <= sa.sending.quick_mtu)) {
      context.egress.cipher.send_ipv4(packet, jobs[i].payload - sa.sending.framing.front_bytes(),
                                      sa.sending.remote, context.now);
    } else {
      if (i + kAhead < jobs.size()) prefetch_to_write(tickets[i + kAhead].packet);
      send_any(packet, sa, jobs[i]);
    }
  }
  return i;
}

void Outbound::send_any(rte_mbuf* packet, const OutboundSa& sa, const Job& job) {
  esp::finish_front(ip_of(packet));
  context_.egress.cipher.send(packet, sa.path_mtu(sa.header()), job.sequence + sa.sending.first_id,
                              context_.now);
}

}  // namespace warpseal
