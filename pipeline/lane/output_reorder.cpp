#include "pipeline/lane/output_reorder.h"

#include <utility>

namespace warpseal {

OutputReorder::OutputReorder(const Scheduler& scheduler, Handoff& handoff, IpOutput& output,
                             Stats& stats)
    : scheduler_(scheduler),
      handoff_(handoff),
      output_(output),
      stats_(stats),
      held_(handoff.lanes() > 1 ? limits::kSharedPackets : 0) {}

size_t OutputReorder::grant() {
  size_t packets = 0;
  for (size_t answered = 0; answered < limits::kSharedBursts && declined_.empty(); ++answered) {
    const auto message = handoff_.take_message();
    if (!message) break;
    OutputBurst& burst = OutputBurst::in(*message);
    packets += burst.granted = issue(burst);
    const Burst rest = Burst(burst.packets).subspan(burst.granted, burst.count - burst.granted);
    declined_ = Burst(declined_room_.begin(), std::ranges::copy(rest, declined_room_.begin()).out);
    if (burst.granted == 0) {
      burst.enter(OutputBurst::State::kEnded);
      continue;
    }
    burst.after_job = scheduler_.jobs_added();
    burst.next_of_owner = nullptr;
    (oldest_ == nullptr ? oldest_ : newest_->next_of_owner) = &burst;
    newest_ = &burst;
    ++waiting_[burst.sa->tunnel_hash];
    burst.enter(OutputBurst::State::kGranted);
  }
  return packets;
}

// A helper only writes whole frames, for an SA that is in use and has no packets waiting.
size_t OutputReorder::issue(OutputBurst& burst) {
  OutboundSa& sa = *burst.sa;
  if (sa.is_retired || sa.first_pending != Sa::kNonePending) return 0;
  sa.update_template();
  const TunnelHeader& header = sa.header();
  Adjacency* adjacency = output_.find_adjacency(header.local, header.remote, header.mtu);
  if (adjacency == nullptr || burst.max_payload > sa.outer.max_payload) return 0;
  adjacency->is_used = true;
  burst.adjacency = *adjacency;
  return burst.grant.issue(sa, std::span(burst.lengths).first(burst.count), burst.bytes);
}

Burst OutputReorder::receive(Burst room) {
  if (declined_.empty()) return handoff_.receive(room);
  const size_t count = std::min(room.size(), declined_.size());
  std::ranges::copy(declined_.first(count), room.begin());
  declined_ = declined_.subspan(count);
  return room.first(count);
}

void OutputReorder::send(Packet packet, const Sa& sa, Instant now) {
  if (!is_ordering() || waiting_[sa.tunnel_hash] == 0) return transmit(packet, now);
  // As in FairShare, but one tunnel may have seven eighths.
  if (waiting_[sa.tunnel_hash] >= 7 * (held_.size() - (end_held_ - first_held_))) {
    return stats_.drop_for(sa, packet.mbuf, Direction::kOutbound, Drop::kLaneFull);
  }
  ++waiting_[packet.tunnel_hash = sa.tunnel_hash];
  held_at(end_held_++) = packet;
}

void OutputReorder::transmit(const Packet& packet, Instant now) {
  if (packet.port != Packet::kNotRouted) return output_.queues()[packet.port].send(packet.mbuf);
  output_.send(packet.mbuf, VrfId::kCipher, packet.path_mtu, packet.fragment_id, now);
}

// Says whether none is left.
bool OutputReorder::send_held_before(uint64_t job, Instant now) {
  for (size_t sent = 0; first_held_ != end_held_ && held_at(first_held_).job < job; ++sent) {
    const Packet& packet = held_at(first_held_);
    if (sent % limits::kSharedBurst == 0 && packet.port != Packet::kNotRouted &&
        !pacer_.may_send(output_.queues()[packet.port], now)) {
      return false;
    }
    transmit(packet, now);
    --waiting_[packet.tunnel_hash];
    ++first_held_;
  }
  return true;
}

bool OutputReorder::drain(Instant now) {
  const uint64_t first_held = first_held_;
  bool has_sent = false;
  while (send_held_before(oldest_ != nullptr ? oldest_->after_job : UINT64_MAX, now) &&
         oldest_ != nullptr && scheduler_.jobs_retired() >= oldest_->after_job &&
         oldest_->state() == OutputBurst::State::kEncrypted) {
    TxQueue& queue = output_.queues()[oldest_->adjacency.port];
    if (!pacer_.may_send(queue, now)) break;
    OutputBurst& burst = *std::exchange(oldest_, oldest_->next_of_owner);
    queue.send(Burst(burst.packets).first(burst.encrypted));
    burst.grant.release(*burst.sa, burst.granted);
    --waiting_[burst.sa->tunnel_hash];
    burst.enter(OutputBurst::State::kEnded);
    has_sent = true;
  }
  return has_sent || first_held_ != first_held;
}

void OutputReorder::drop_all(Drop reason) {
  for (; first_held_ != end_held_; ++first_held_) {
    stats_.drop(held_at(first_held_).mbuf, Direction::kOutbound, reason);
  }
  for (rte_mbuf* packet : std::exchange(declined_, {})) {
    stats_.drop(packet, Direction::kOutbound, reason);
  }
  oldest_ = nullptr;
  waiting_ = {};
}

}  // namespace warpseal
