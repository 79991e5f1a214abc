#include "pipeline/lane/handoff.h"

#include <utility>

namespace warpseal {

HandoffRings::HandoffRings(size_t lanes, size_t descriptors) : rings_(lanes) {
  const size_t length = length_for(lanes > 1 ? descriptors : 0);
  for (auto& rings : rings_) {
    for (const Direction direction : kDirections) {
      rings[direction].reset(created_by_dpdk(rte_ring_create(unique_dpdk_name("handoff").c_str(),
                                                             length, SOCKET_ID_ANY, RING_F_SC_DEQ),
                                             "a lane's handoff ring"));
    }
  }
}

Handoff::Handoff(const HandoffRings& rings, size_t lane, Direction direction, Stats& stats)
    : direction_(direction),
      stats_(stats),
      own_ring_(rings.of(lane, direction)),
      buffers_(rings.lanes()) {
  for (size_t i = 0; i < buffers_.size(); ++i) buffers_[i].ring = rings.of(i, direction);
}

bool Handoff::make_room(Buffer& buffer, Share share) {
  if (buffer.limit != 0) enqueue(buffer);
  if (buffer.limit != 0) return true;
  if (!backlog_->take(share)) return false;
  buffer.shares[buffer.in_backlog++] = share;
  return true;
}

// It leaves some places for lanes that have few packets, and half of the rest for other busy lanes.
void Handoff::enqueue(Buffer& buffer) {
  const size_t free = rte_ring_free_count(buffer.ring);
  buffer.ring_depth = rte_ring_get_capacity(buffer.ring) - free;
  const size_t count =
      std::min(buffer.count, (free - std::min({free, buffer.count, limits::kBurst}) + 1) / 2);
  remove_first(buffer,
               rte_ring_mp_enqueue_burst(
                   buffer.ring, reinterpret_cast<void**>(buffer.packets.data()), count, nullptr));
}

void Handoff::remove_first(Buffer& buffer, size_t count) {
  const Burst packets(buffer.packets.data(), buffer.count);
  std::shift_left(packets.begin(), packets.end(), static_cast<ptrdiff_t>(count));
  buffer.count -= count;
  buffer.limit = buffer.count == 0 ? limits::kMaxRxBurst : 0;
  if (buffer.in_backlog <= buffer.count) return;
  const std::span shares(buffer.shares.data(), buffer.in_backlog);
  const size_t released = buffer.in_backlog - buffer.count;
  for (const Share share : shares.first(released)) backlog_->release(share);
  std::shift_left(shares.begin(), shares.end(), static_cast<ptrdiff_t>(released));
  buffer.in_backlog = buffer.count;
}

void Handoff::flush_buffers() {
  for (uint64_t left = waiting_; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    enqueue(buffers_[lane]);
    if (buffers_[lane].count == 0) waiting_ ^= uint64_t{1} << lane;
  }
}

void Handoff::read_ahead() {
  if (!unread_.empty()) return;
  auto** slots = reinterpret_cast<void**>(dequeued_.data());
  unread_ = Burst(dequeued_).first(
      rte_ring_sc_dequeue_burst(own_ring_, slots, dequeued_.size(), nullptr));
}

Burst Handoff::receive(Burst room) {
  size_t count = 0;
  do {
    read_ahead();
    const Burst next = unread_.first(std::min(unread_.size(), room.size() - count));
    const Burst packets(next.begin(), std::ranges::find_if(next, is_message));
    if (packets.empty()) break;
    std::ranges::copy(packets, &room[count]);
    count += packets.size();
    unread_ = unread_.subspan(packets.size());
  } while (count < room.size());
  return room.first(count);
}

std::optional<Handoff::Message> Handoff::take_message() {
  read_ahead();
  if (unread_.empty() || !is_message(unread_.front())) return std::nullopt;
  return reinterpret_cast<Message>(std::exchange(unread_, unread_.subspan(1)).front());
}

void Handoff::drop(Burst packets, Drop reason) {
  for (rte_mbuf* packet : packets) {
    if (!is_message(packet)) stats_.drop(packet, direction_, reason);
  }
}

void Handoff::drop_all(Drop reason) {
  for (Buffer& buffer : buffers_) {
    drop(Burst(buffer.packets).first(buffer.count), reason);
    remove_first(buffer, buffer.count);
  }
  waiting_ = 0;
  for (; !empty(); read_ahead()) drop(std::exchange(unread_, {}), reason);
}

}  // namespace warpseal
