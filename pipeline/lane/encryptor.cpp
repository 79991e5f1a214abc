#include "pipeline/lane/encryptor.h"

namespace warpseal {

namespace {

void add_udp_checksum(rte_mbuf* packet, bool has_link_header) {
  const Bytes frame = frame_of(packet);
  const IpPacket ip =
      has_link_header ? IpPacket(frame.last(ethernet::payload_length(frame))) : ip_of(packet);
  if (ip.next_layer().protocol == protocol::kUdp) udp::add_checksum_if_needed(ip);
}

constexpr size_t kPrefetchAhead = 8;  // packets

// The second of two fragments is a copy of the packet's end.
void prefetch_to_fragment(const Scheduler::Finished& batch, size_t i) {
  const Job& job = batch.jobs[i];
  prefetch_to_write(batch.tickets[i].packet, sizeof(rte_mbuf));
  prefetch_to_write(job.payload - kCacheLineBytes, 2 * kCacheLineBytes);
  for (const int offset : {-64, 0, 32}) prefetch_to_read(job.payload + job.length + offset);
}

}  // namespace

size_t Encryptor::complete(const Scheduler::Finished& batch, size_t first, Instant now) {
  const auto [tickets, jobs, results, failed] = batch;
  TxQueue* const queues = output_.queues().data();
  size_t i = first;
  for (; i < jobs.size() && jobs[i].operation == Operation::kSeal; ++i) {
    rte_mbuf* const packet = tickets[i].packet;
    const uint32_t port = tickets[i].via;
    const auto& sa = static_cast<const OutboundSa&>(*tickets[i].sa);
    if (const Verdict verdict = esp::complete_output(sa, jobs[i], results[i])) {
      stats_.drop(packet, Direction::kOutbound, *verdict);
      continue;
    }
    if (!usually(!sa.outer.has_needed_checksum)) add_udp_checksum(packet, port != kNotRouted);
    if (usually(port != kNotRouted)) {
      queues[port].send(packet);
    } else {
      if (i + kPrefetchAhead < jobs.size()) prefetch_to_fragment(batch, i + kPrefetchAhead);
      output_.send(packet, Role::kCipher, sa.path_mtu(), jobs[i].sequence + sa.first_id, now);
    }
  }
  return i;
}

void Encryptor::hold(Packet packet, OutboundSa& sa) {
  pending_.hold(sa, packet.to_mbuf());
}

void Encryptor::abandon(const Ticket& ticket, const Job& job) {
  esp::complete_output(static_cast<OutboundSa&>(*ticket.sa), job, {});
  stats_.count_drop(ticket.packet, Direction::kOutbound, Drop::kEngineFailure);
}

bool Encryptor::resume(Instant now) {
  return pending_.drain([&](Sa& pending_sa, uint16_t slot) {
    auto& sa = static_cast<OutboundSa&>(pending_sa);
    if (scheduler_.room() == 0 || !sa.epochs->is_ready()) return false;
    rte_mbuf* packet = pending_[slot].packet;
    const bool is_frame = Packet::Label::of(packet).type == PacketType::kFrame;
    sa.stalls.add();
    sa.update_template();
    submit(packet,
           is_frame ? esp::Payload::of_frame(frame_of(packet)) : esp::Payload::of(ip_of(packet)),
           sa, nullptr, now);
    return true;
  });
}

}  // namespace warpseal
