#include "tools/bench/sink.h"

#include <algorithm>

#include "common/limits.h"
#include "common/prefetch.h"

namespace warpseal::bench {
namespace {

constexpr std::chrono::milliseconds kGiveUpAfter{500};
constexpr uint64_t kPollsPerLook = 1024;  // at the clock
constexpr size_t kPrefetchAhead = 24;     // packets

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
           std::vector<const Source*> sources, Window& window)
    : workload_(workload),
      port_(port),
      port_queue_(port_queue),
      sources_(std::move(sources)),
      window_(window),
      link_(workload.encrypts() ? cipher_link_of(workload.options())
                                : plain_link_of(workload.options())),
      takes_fragments_(workload.encrypts() && workload.fragments() > 1),
      sequence_at_(
          link_.size() + outer_header_bytes(workload.options()) + sizeof(uint32_t) +
          (takes_fragments_ && workload.options().outer_ipv6 ? kIpv6FragmentHeaderBytes : 0)),
      next_number_(workload.streams()),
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
  std::array<rte_mbuf*, limits::kMaxRxBurst> room;
  const Burst packets = port_.collect(port_queue_, room);
  if (packets.empty()) {
    if (++empty_polls_ % kPollsPerLook == 0 && !is_done() &&
        Clock::now() - last_arrival_ > 4 * kGiveUpAfter)
      window_.give_up();
    return false;
  }
  const Instant now = Clock::now();
  const auto prefetch = [&](size_t i) {
    prefetch_to_l2(packets[i]);
    prefetch_to_l2(&workload_.stamp_of(packets[i]));
    if (workload_.encrypts()) prefetch_to_l2(PacketPool::usual_frame_of(packets[i]));
  };
  size_t arrived = 0;
  for_each_prefetched(packets.size(), kPrefetchAhead, prefetch, [&](size_t i) {
    rte_mbuf* packet = packets[i];
    // The gateway's own, such as MLD reports. The flag saves reading each decrypted frame.
    if (!workload_.is_stamped(packet) && !is_unicast(ethernet::destination(frame_of(packet))))
      return;
    check(packet, now);
    ++arrived;
  });
  frames_ += arrived;
  window_.note_arrivals(takes_fragments_ ? frames_ / workload_.fragments() : frames_);
  // Each is one segment with one user, and a source renews all that the gateway changed.
  rte_mempool_put_bulk(packets[0]->pool, reinterpret_cast<void**>(packets.data()), packets.size());
  if (arrived != 0) last_arrival_ = now;
  return true;
}

void Sink::check(rte_mbuf* packet, Instant now) {
  if (takes_fragments_ &&
      IpPacket(frame_of(packet).subspan(link_.size())).next_layer().is_later_fragment) {
    if (is_sampling_) samples_.back().frames.push_back(copy_of(packet));
    return;
  }
  const Stamp& stamp = workload_.stamp_of(packet);
  bool in_order = stamp.number >= next_number_[stamp.stream];
  if (in_order) next_number_[stamp.stream] = stamp.number + 1;
  if (workload_.encrypts()) {
    uint64_t& last = last_sequence_[stamp.tunnel];
    const uint32_t on_wire = load_be32(&frame_of(packet)[sequence_at_]);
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
  if (!workload_.is_layer2()) IpPacket(expected).decrement_ttl();
  if (!workload_.encrypts()) {
    const Bytes frame = sample.frames.front();
    if (workload_.is_layer2()) return std::ranges::equal(frame, etherip::unwrap(expected));
    const auto packet = packet_in(frame, workload_.flow_of(stamp).local_host);
    return packet && std::ranges::equal(*packet, expected);
  }
  const auto esp = esp_in(sample);
  ReferenceEsp reference = workload_.make_reference(stamp.tunnel);
  return esp && reference.open(*esp, sample.sequence >> 32) ==
                    reference.with_trailer(expected, workload_.next_header());
}

// Nothing unless the frame goes to that neighbour, with the right tag and type.
std::optional<Bytes> Sink::packet_in(Bytes frame, uint8_t host) const {
  if (frame.size() < link_.size()) return std::nullopt;
  std::vector<uint8_t> header(link_.size());
  link_.write(header, mac_of_host(host), ethernet::source(frame));
  if (!std::ranges::equal(frame.first(header.size()), header)) return std::nullopt;
  return frame.subspan(header.size());
}

// Nothing unless all headers before it are right.
std::optional<std::vector<uint8_t>> Sink::esp_in(Sample& sample) const {
  const GatewayOptions& options = workload_.options();
  const TunnelConfig& tunnel = workload_.tunnel(sample.stamp.tunnel);
  std::vector<uint8_t> payload;
  std::optional<IpPacket> ip;
  for (const Bytes frame : sample.frames) {
    const auto packet = packet_in(frame, kPeerHost);
    ip = packet ? IpPacket::parse(*packet, options.outer_ipv6) : std::nullopt;
    if (!ip || ip->size() != packet->size()) return std::nullopt;
    const NextLayer next = ip->next_layer();
    if (ip->source() != tunnel.local || ip->destination() != tunnel.remote ||
        next.protocol != (options.udp_encap ? protocol::kUdp : protocol::kEsp)) {
      return std::nullopt;
    }
    payload.insert(payload.end(), next.bytes.begin(), next.bytes.end());
  }
  if (!options.udp_encap) return payload;
  if (!ip || payload.size() < udp::kHeaderBytes) return std::nullopt;
  // RFC 3948 section 2.1 has none in IPv4.
  const bool has_checksum = load_be16(&payload[6]) != 0;
  if (udp::source_port(payload) != kNatTraversalPort ||
      udp::destination_port(payload) != kNatTraversalPort ||
      udp::length(payload) != payload.size() || has_checksum != options.outer_ipv6 ||
      (has_checksum && ip->checksum_of(protocol::kUdp, payload) != 0)) {
    return std::nullopt;
  }
  return std::vector(payload.begin() + udp::kHeaderBytes, payload.end());
}

}  // namespace warpseal::bench
