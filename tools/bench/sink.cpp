#include "tools/bench/sink.h"

#include <algorithm>

#include "common/limits.h"
#include "common/prefetch.h"
#include "pipeline/net/etherip.h"

namespace warpseal::bench {
namespace {

constexpr std::chrono::milliseconds kGiveUpAfter{500};

std::vector<uint8_t> copy_of(const rte_mbuf* packet) {
  return {frame_of(packet).begin(), frame_of(packet).end()};
}

}  // namespace

void Totals::add(const Totals& other) {
  packets += other.packets;
  bytes += other.bytes;
  reordered += other.reordered;
  verified += other.verified;
  corrupt += other.corrupt;
  latencies_us.insert(latencies_us.end(), other.latencies_us.begin(), other.latencies_us.end());
}

Sink::Sink(const Workload& workload, const RingPort& port, size_t port_queue,
           std::vector<const Source*> sources)
    : workload_(workload),
      port_(port),
      port_queue_(port_queue),
      sources_(std::move(sources)),
      next_number_(workload.flows()),
      last_sequence_(workload.tunnels()) {}

void Sink::begin(Instant now) {
  last_arrival_ = now;
}

bool Sink::is_done() {
  uint64_t enqueued = 0;
  for (const Source* source : sources_) {
    if (!source->is_done()) return false;
    enqueued += source->enqueued();
  }
  const uint64_t due = enqueued * (workload_.encrypts() ? workload_.fragments() : 1);
  if (Clock::now() - last_arrival_ > kGiveUpAfter) frames_ = due;
  return frames_ >= due;
}

bool Sink::step() {
  std::array<rte_mbuf*, limits::kBurst> room;
  const Burst packets = port_.collect(port_queue_, room);
  if (packets.empty()) return false;
  const Instant now = Clock::now();
  for (rte_mbuf* packet : packets) {
    prefetch_to_read(packet);
    prefetch_to_read(&workload_.stamp_of(packet));
    if (workload_.encrypts()) prefetch_to_read(PacketPool::usual_frame_of(packet));
  }
  for (rte_mbuf* packet : packets) check(packet, now);
  frames_ += packets.size();
  // Each is one segment with one user, and set_frame() renews all that the gateway changed.
  rte_mempool_put_bulk(packets[0]->pool, reinterpret_cast<void**>(packets.data()), packets.size());
  last_arrival_ = now;
  return true;
}

void Sink::check(rte_mbuf* packet, Instant now) {
  if (workload_.fragments() > 1 && ip_of(packet).ipv4().is_later_fragment()) {
    if (is_sampling_) samples_.back().frames.push_back(copy_of(packet));
    return;
  }
  const Stamp& stamp = workload_.stamp_of(packet);
  bool in_order = stamp.number >= next_number_[stamp.flow];
  if (in_order) next_number_[stamp.flow] = stamp.number + 1;
  if (workload_.encrypts()) {
    uint64_t& last = last_sequence_[stamp.tunnel];
    const uint32_t on_wire = load_be32(&ip_of(packet).bytes()[Ipv4Header::kBytes + 4]);
    const auto ahead = static_cast<int32_t>(on_wire - static_cast<uint32_t>(last));
    in_order &= ahead > 0;
    last += std::max(ahead, 0);
  }
  totals_.reordered += in_order ? 0 : 1;
  ++totals_.packets;
  totals_.bytes += stamp.size;

  if (Stamp::is_timed(stamp.number)) {
    totals_.latencies_us.push_back(static_cast<float>(in_seconds(now - stamp.due) * 1e6));
  }
  is_sampling_ = stamp.is_checked();
  if (is_sampling_) samples_.push_back({stamp, last_sequence_[stamp.tunnel], {copy_of(packet)}});
}

Totals Sink::take_totals() {
  for (Sample& sample : std::exchange(samples_, {}))
    ++(has_right_bytes(sample) ? totals_.verified : totals_.corrupt);
  return std::exchange(totals_, {});
}

bool Sink::has_right_bytes(Sample& sample) const {
  const Stamp& stamp = sample.stamp;
  std::vector<uint8_t> expected(workload_.payload_bytes(stamp.size));
  workload_.write_payload(expected, stamp);
  if (!workload_.is_layer2()) Ipv4Packet(expected).decrement_ttl();
  if (!workload_.encrypts()) {
    const Bytes frame = sample.frames.front();
    return workload_.is_layer2()
               ? std::ranges::equal(frame, etherip::unwrap(expected))
               : std::ranges::equal(frame.subspan(ethernet::kHeaderBytes), expected);
  }
  std::vector<uint8_t> esp;
  for (const Bytes frame : sample.frames) {
    const auto ip = Ipv4Packet::parse(frame.subspan(ethernet::kHeaderBytes));
    if (!ip || ethernet::kHeaderBytes + ip->size() != frame.size()) return false;
    esp.insert(esp.end(), ip->payload().begin(), ip->payload().end());
  }
  ReferenceEsp reference = workload_.make_reference(stamp.tunnel);
  return reference.open(esp, sample.sequence >> 32) ==
         reference.with_trailer(expected, workload_.next_header());
}

}  // namespace warpseal::bench
