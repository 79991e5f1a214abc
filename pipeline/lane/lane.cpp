#include "pipeline/lane/lane.h"

#include "common/prefetch.h"

namespace warpseal {
namespace {

constexpr std::chrono::milliseconds kHousekeepingInterval{1};
// In packets. Another core or a device wrote each one last, so every line is a miss; asking this
// far ahead hides the misses behind the work on earlier packets.
constexpr size_t kArrivalsAhead = 12;
constexpr size_t kResultsAhead = 24;

void prefetch_headers(const rte_mbuf* packet, Side side) {
  const uint8_t* frame = PacketPool::usual_frame_of(packet);
  prefetch_to_write(packet);
  prefetch_to_write(frame);
  if (side == Side::kPlain) prefetch_to_write(frame - 1);  // for the outer headers
}

void prefetch_to_finish(const Scheduler::Finished& batch, size_t index) {
  const Job& job = batch.jobs[index];
  prefetch_to_write(batch.tickets[index].packet);
  if (job.operation != Operation::kOpen) return;
  prefetch_to_write(job.payload);
  prefetch_to_read(job.payload + Ipv4Header::kBytes - 1);
}

}  // namespace

Lane::Lane(const Fabric& fabric, size_t index)
    : context_(fabric, index),
      responder_(context_),
      outbound_(context_, responder_),
      inbound_(context_, responder_) {
  const size_t lanes = fabric.inboxes.lanes();
  for (const Side side : kSides) {
    // The cipher port's queues are dealt from the last lane down, so that where each port has
    // few, different lanes poll them.
    const size_t first = side == Side::kPlain ? index : lanes - 1 - index;
    const size_t queues = context_.interface(side).port.receive_queues();
    for (size_t queue = first; queue < queues; queue += lanes)
      receive_queues_[side].push_back(queue);
  }
}

bool Lane::step(Instant now) {
  context_.now = now;
  bool worked = context_.scheduler.retire(now, [this](const auto& batch) { finish(batch); });
  if (!outbound_.waiting().empty()) worked |= outbound_.resume();
  if (!inbound_.waiting().empty()) worked |= inbound_.resume();

  // The side that was served goes last next time, so that neither can keep the scheduler full.
  bool arriving = false;
  for (const Side side : {first_side_, opposite(first_side_)}) {
    if (!take_in(side)) continue;
    arriving = true;
    first_side_ = opposite(side);
  }
  context_.scheduler.flush(now, arriving);

  if (now >= next_housekeeping_) keep_house();
  for (const Side side : kSides) {
    context_.handover[side].flush();
    worked |= context_.egress[side].transmitter().flush(now);
  }
  return worked || arriving;
}

// Takes one burst from the inbox or a receive queue, whichever in turn has one.
bool Lane::take_in(Side side) {
  const WaitingRoom& waiting = side == Side::kPlain ? outbound_.waiting() : inbound_.waiting();
  const size_t most = std::min({context_.scheduler.room(), waiting.room(), limits::kMostIntake,
                                context_.fabric.scheduler.batch_packets});
  if (most < limits::kBurst) return false;
  if (context_.egress[opposite(side)].transmitter().is_congested()) return false;

  std::array<rte_mbuf*, limits::kMostIntake> places;
  const Burst room = Burst(places).first(most);
  const std::vector<uint16_t>& queues = receive_queues_[side];
  size_t& source = next_source_[side];
  for (size_t tried = 0; tried <= queues.size(); ++tried) {
    source = source < queues.size() ? source + 1 : 0;
    const bool from_port = source < queues.size();
    const Burst packets = from_port ? context_.interface(side).port.receive(queues[source], room)
                                    : context_.handover[side].take(room);
    if (packets.empty()) continue;
    if (from_port) context_.ledger.sides[side].received.add(packets.size());
    sort(packets, side, from_port);
    return true;
  }
  return false;
}

void Lane::sort(Burst packets, Side side, bool from_port) {
  for (size_t i = 0; i < std::min(kArrivalsAhead, packets.size()); ++i) {
    prefetch_headers(packets[i], side);
  }
  for (size_t i = 0; i < packets.size(); ++i) {
    if (i + kArrivalsAhead < packets.size()) prefetch_headers(packets[i + kArrivalsAhead], side);
    rte_mbuf* packet = packets[i];
    if (!context_.fabric.pool.is_workable(packet)) packet = make_workable(packet, side);
    if (packet == nullptr || inspect(packet, side, from_port) == Verdict::kTaken) continue;
    if (side == Side::kPlain) {
      outbound_.admit(packet);
    } else {
      inbound_.admit(packet);
    }
  }
  if (side == Side::kPlain) outbound_.end_burst();
}

rte_mbuf* Lane::make_workable(rte_mbuf* packet, Side side) {
  const PacketPool& pool = context_.fabric.pool;
  const bool fits = packet->pkt_len <= pool.frame_room();
  rte_mbuf* copy = fits ? pool.copy(packet) : nullptr;
  if (copy == nullptr) context_.ledger.count_drops(side, fits ? Drop::kNoBuffer : Drop::kTooBig, 1);
  rte_pktmbuf_free(packet);
  return copy;
}

inline Lane::Verdict Lane::inspect(rte_mbuf* packet, Side side, bool from_port) {
  const auto drop = [&](Drop reason) {
    context_.ledger.drop(packet, side, reason);
    return Verdict::kTaken;
  };
  const Interface& interface = context_.interface(side);
  const Bytes frame = frame_of(packet);
  if (frame.size() < ethernet::kHeaderBytes) return drop(Drop::kMalformed);
  // A tagged frame belongs to another network, even if the driver took the tag off.
  const bool tagged =
      (packet->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0 && (packet->vlan_tci & 0xfff) != 0;
  const uint16_t type = tagged ? RTE_ETHER_TYPE_VLAN : ethernet::type(frame);
  if (type == ethernet::kTypeArp) {
    responder_.take_arp(packet, side, from_port);
    return Verdict::kTaken;
  }
  if (!ethernet::is_addressed_to(frame, interface.port.mac())) return drop(Drop::kNotForUs);
  if (type != ethernet::kTypeIpv4) return drop(Drop::kUnsupportedProtocol);
  const auto ip = Ipv4Packet::parse(frame.subspan(ethernet::kHeaderBytes));
  if (!ip) return drop(Drop::kMalformed);
  set_ip(packet, ip->bytes());

  if (!interface.owns(ip->destination())) {
    return side == Side::kPlain ? Verdict::kForTunnel : drop(Drop::kNoTunnel);
  }
  if (side == Side::kCipher && ip->protocol() == protocol::kEsp) return Verdict::kForTunnel;
  responder_.take_own(packet, Responder::link(side));
  return Verdict::kTaken;
}

void Lane::finish(const Scheduler::Finished& batch) {
  const size_t count = batch.jobs.size();
  if (batch.failed) {
    // The buffers are not freed: the engine may still write to them.
    for (size_t i = 0; i < count; ++i) {
      const Job& job = batch.jobs[i];
      if (job.operation == Operation::kVerify) {
        inbound_.finish(batch.tickets[i], job, {});  // which only reads
      } else {
        const Side from = job.operation == Operation::kSeal ? Side::kPlain : Side::kCipher;
        context_.ledger.count_drops(from, Drop::kEngineFailure, 1);
      }
    }
    return;
  }
  context_.ledger.engine_packets.add(count);
  prefetch_to_write(batch.results.data(), batch.results.size_bytes());
  for (size_t i = 0; i < std::min(kResultsAhead, count); ++i) prefetch_to_finish(batch, i);
  for (size_t i = 0; i < count; ++i) {
    if (i + kResultsAhead < count) prefetch_to_finish(batch, i + kResultsAhead);
    if (batch.jobs[i].operation == Operation::kSeal) {
      outbound_.finish(batch.tickets[i], batch.jobs[i], batch.results[i]);
    } else {
      inbound_.finish(batch.tickets[i], batch.jobs[i], batch.results[i]);
    }
  }
}

void Lane::keep_house() {
  next_housekeeping_ = context_.now + kHousekeepingInterval;
  for (const Side side : kSides) context_.egress[side].tick(context_.now);
  inbound_.expire_fragments(context_.now);
}

bool Lane::has_work_in_flight() const {
  const auto busy = [this](Side side) {
    return !context_.handover[side].empty() || !context_.egress[side].transmitter().empty();
  };
  return !context_.scheduler.empty() || busy(Side::kPlain) || busy(Side::kCipher) ||
         !outbound_.waiting().empty() || !inbound_.waiting().empty();
}

void Lane::abandon() {
  std::array<rte_mbuf*, limits::kBurst> room;
  for (const Side side : kSides) {
    while (!context_.handover[side].empty()) {
      context_.ledger.drop(context_.handover[side].take(room), side, Drop::kShutdown);
    }
    context_.egress[side].neighbours().drop_held(Drop::kShutdown);
    context_.egress[side].transmitter().drop_all(Drop::kShutdown);
  }
  outbound_.waiting().drop_all(Drop::kShutdown);
  inbound_.waiting().drop_all(Drop::kShutdown);
  inbound_.expire_fragments(context_.now + 2 * limits::kReassemblyTime);
}

size_t Lane::buffers_needed(const SchedulerSettings& scheduler) {
  const size_t for_each_side = limits::kInboxPackets + limits::kBacklogPause +
                               limits::kHeldPackets + limits::kWaitingForKeys;
  return scheduler.depth * scheduler.batch_packets + 2 * for_each_side + limits::kHeldFragments +
         PacketPool::kCachePerThread;
}

}  // namespace warpseal
