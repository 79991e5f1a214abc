#include "tools/bench/source.h"

#include <algorithm>

#include "common/prefetch.h"
#include "pipeline/net/fragments.h"

namespace warpseal::bench {

Source::Source(const Workload& workload, uint16_t stream, const PacketPool& pool,
               const RingPort& port, const Mac& gateway_mac, Window& window)
    : workload_(workload),
      pool_(pool),
      port_(port),
      window_(window),
      gateway_mac_(workload.is_layer2() && workload.encrypts() ? kFarHostMac : gateway_mac),
      link_(workload.encrypts() ? plain_link_of(workload.options())
                                : cipher_link_of(workload.options())),
      frames_per_packet_(workload.encrypts() ? 1 : workload.fragments()),
      next_(workload.stamper(stream, 0)) {}

void Source::reserve(size_t packets) {
  prepared_.assign(packets * workload_.fragments(), nullptr);
}

void Source::prepare(size_t share, size_t shares, Peer& peer) {
  const size_t fragments = workload_.fragments();
  const size_t end = prepared_.size() / fragments * (share + 1) / shares;
  size_t next = prepared_.size() / fragments * share / shares;
  Workload::Stamper stamper = workload_.stamper(next_.stream, next_.number + next);
  std::array<rte_mbuf*, Peer::kMaxAtOnce> room;
  while (next < end) {
    const Burst packets = Burst(room).first(std::min(end - next, room.size()));
    for (rte_mbuf*& packet : packets) stamper.write(workload_.stamp_of(packet = new_frame(0)));
    peer.write_frames(packets);
    for (rte_mbuf* packet : packets)
      cut_up(packet, Burst(prepared_).subspan(next++ * fragments, fragments));
  }
}

rte_mbuf* Source::new_frame(size_t ip_bytes) const {
  rte_mbuf* packet = pool_.allocate(link_.size() + ip_bytes);
  if (packet == nullptr) throw std::runtime_error("the packet pool ran dry");
  workload_.mark_as_stamped(packet);
  link_.write(frame_of(packet), gateway_mac_, kSourceMac);
  return packet;
}

void Source::cut_up(rte_mbuf* packet, Burst parts) const {
  parts[0] = packet;
  if (parts.size() == 1) return;
  const auto ip_in = [&](rte_mbuf* part) { return frame_of(part).subspan(link_.size()); };
  const Fragments fragments(IpPacket(ip_in(packet)), workload_.cipher_mtu(),
                            workload_.outer_id(workload_.stamp_of(packet)));
  for (size_t i = 1; i < parts.size(); ++i) {
    fragments.write(i, ip_in(parts[i] = new_frame(fragments.length(i))));
  }
  // IPv6's fragment header takes the link header's place.
  const Bytes first = fragments.make_first();
  set_frame(packet, {first.data() - link_.size(), link_.size() + first.size()});
  link_.write(frame_of(packet), gateway_mac_, kSourceMac);
}

void Source::begin(bool takes_part, double phase) {
  first_number_ = next_.number;
  phase_ = phase;
  done_.store(!takes_part, std::memory_order_relaxed);
}

bool Source::step(const Stretch& stretch) {
  if (waiting_.empty() && !is_done()) {
    take_burst(stretch);
    is_reserved_ = false;
  }
  if (waiting_.empty()) return false;
  if (!stretch.interval && !is_reserved_) {
    is_reserved_ = window_.reserve(waiting_.size() / frames_per_packet_);
    if (!is_reserved_) return false;
  }
  const size_t taken = port_.offer(workload_.stream(next_.stream).queue, waiting_);
  enqueued_ += taken;
  waiting_ = waiting_.subspan(taken);
  if (stretch.interval) {
    rte_pktmbuf_free_bulk(waiting_.data(), waiting_.size());
    waiting_ = {};
  }
  return taken != 0;
}

void Source::take_burst(const Stretch& stretch) {
  const Instant now = Clock::now();
  const uint64_t number = next_.number;
  const size_t sent = number - first_number_;
  if (workload_.encrypts() ? now >= stretch.end : sent * frames_per_packet_ == prepared_.size()) {
    return done_.store(true, std::memory_order_release);
  }
  const size_t count = packets_due(stretch, now);
  if (workload_.encrypts()) {
    waiting_ = write_plaintext(count);
  } else {
    const Burst rest = Burst(prepared_).subspan(sent * frames_per_packet_);
    waiting_ = rest.first(std::min(count * frames_per_packet_, rest.size()));
    next_.number += waiting_.size() / frames_per_packet_;
  }
  for (size_t i = 0; i < next_.number - number; ++i) {
    if (!Stamp::is_timed(number + i)) continue;
    const std::chrono::duration<double, std::nano> offset(stretch.interval.value_or(0) *
                                                          (static_cast<double>(sent + i) + phase_));
    workload_.stamp_of(waiting_[i * frames_per_packet_]).due =
        stretch.interval ? stretch.start + std::chrono::duration_cast<Duration>(offset) : now;
  }
}

size_t Source::packets_due(const Stretch& stretch, Instant now) const {
  if (!stretch.interval) return kBurst;
  const auto due =
      static_cast<uint64_t>(in_seconds(now - stretch.start) * 1e9 / *stretch.interval + 1 - phase_);
  return std::min<uint64_t>(kBurst, due - (next_.number - first_number_));
}

Burst Source::write_plaintext(size_t count) {
  auto** slots = reinterpret_cast<void**>(written_.data());
  if (count == 0 || rte_mempool_get_bulk(pool_.get(), slots, count) != 0) return {};
  const Burst packets = Burst(written_).first(count);
  std::array<Stamp, kBurst> stamps;
  std::array<const Flow*, kBurst> flows;
  for (size_t i = 0; i < count; ++i) flows[i] = &next_.write(stamps[i]);
  const LinkHeader link = link_;
  const auto frame_at = [&](size_t i) {
    return Bytes(PacketPool::usual_frame_of(packets[i]), link.size() + stamps[i].size);
  };
  // Some 4 KiB ahead.
  const size_t ahead = std::clamp<size_t>(4096 / (workload_.mean_size() + sizeof(rte_mbuf)), 1, 8);
  for_each_prefetched(
      count, ahead,
      [&](size_t i) {
        prefetch_to_write(packets[i], sizeof(rte_mbuf));
        prefetch_to_write(frame_at(i).data(), frame_at(i).size());
      },
      [&](size_t i) {
        const Bytes frame = frame_at(i);
        workload_.stamp_of(packets[i]) = stamps[i];
        set_frame(packets[i], frame);
        workload_.mark_as_stamped(packets[i]);
        link.write(frame, gateway_mac_, kSourceMac);
        workload_.write_inner(frame.subspan(link.size()), stamps[i], *flows[i]);
      });
  return packets;
}

}  // namespace warpseal::bench
