#include "tools/bench/source.h"

#include <algorithm>

#include "common/prefetch.h"

namespace warpseal::bench {
namespace {

constexpr Mac kSourceMac{2, 0, 0, 0, 0, 2};

}  // namespace

Source::Source(const Workload& workload, uint32_t flow, const PacketPool& pool,
               const RingPort& port, const Mac& gateway_mac)
    : workload_(workload), flow_(flow), pool_(pool), port_(port), gateway_mac_(gateway_mac) {}

void Source::reserve(size_t packets) {
  prepared_.assign(packets, nullptr);
}

void Source::prepare(size_t share, size_t shares,
                     std::vector<std::optional<ReferenceEsp>>& references) {
  const size_t end = prepared_.size() * (share + 1) / shares;
  for (size_t i = prepared_.size() * share / shares; i < end; ++i) {
    rte_mbuf* packet = prepared_[i] = pool_.allocate(0);
    if (packet == nullptr) throw std::runtime_error("the packet pool ran dry");
    const Stamp& stamp = workload_.stamp_of(packet) = {{}, next_number_ + i, flow_};
    uint8_t* outer = frame_of(packet).data() + ethernet::kHeaderBytes;
    uint8_t* esp = outer + Ipv4Header::kBytes;
    const uint32_t tunnel = workload_.tunnel_of(stamp);
    std::optional<ReferenceEsp>& reference = references[tunnel];
    if (!reference) reference = workload_.make_reference(tunnel);

    const Bytes inner(esp + reference->front_bytes(), workload_.size_of(stamp));
    workload_.write_inner(inner, stamp);
    const size_t esp_bytes = reference->front_bytes() + reference->icv_bytes() +
                             reference->append_trailer(inner.data(), inner.size(), protocol::kIpv4);
    const uint64_t sequence = workload_.sequence_of(stamp);
    reference->seal_in_place({esp, esp_bytes}, sequence, workload_.iv_of(sequence));
    Workload::write_outer_header(outer, esp_bytes);
    set_ip(packet, {outer, Ipv4Header::kBytes + esp_bytes});
    ethernet::write_header(frame_of(packet), gateway_mac_, kSourceMac, ethernet::kTypeIpv4);
  }
}

void Source::begin() {
  first_number_ = next_number_;
  done_.store(false, std::memory_order_relaxed);
}

void Source::step(const Stretch& stretch) {
  if (waiting_.empty()) {
    if (is_done()) return;
    const Instant now = Clock::now();
    const size_t sent = next_number_ - first_number_;
    if (workload_.encrypts() ? now >= stretch.end : sent == prepared_.size()) {
      return done_.store(true, std::memory_order_release);
    }
    const size_t count = packets_due(stretch, now);
    waiting_ = workload_.encrypts()
                   ? write_plaintext(count)
                   : Burst(prepared_).subspan(sent, std::min(count, prepared_.size() - sent));
    for (rte_mbuf* packet : waiting_) prefetch_to_write(&workload_.stamp_of(packet));
    for (size_t i = 0; i < waiting_.size(); ++i) {
      const std::chrono::duration<double, std::nano> offset(stretch.interval.value_or(0) *
                                                            static_cast<double>(sent + i));
      workload_.stamp_of(waiting_[i]).due =
          stretch.interval ? stretch.start + std::chrono::duration_cast<Duration>(offset) : now;
    }
    next_number_ += waiting_.size();
    if (waiting_.empty()) return;
  }
  const size_t taken = port_.offer(workload_.queue_of(flow_), waiting_);
  enqueued_ += taken;
  waiting_ = waiting_.subspan(taken);
  if (stretch.interval) {
    rte_pktmbuf_free_bulk(waiting_.data(), waiting_.size());
    waiting_ = {};
  }
}

size_t Source::packets_due(const Stretch& stretch, Instant now) const {
  if (!stretch.interval) return kBurst;
  const auto due =
      static_cast<uint64_t>(in_seconds(now - stretch.start) * 1e9 / *stretch.interval) + 1;
  return std::min<uint64_t>(kBurst, due - (next_number_ - first_number_));
}

Burst Source::write_plaintext(size_t count) {
  auto** slots = reinterpret_cast<void**>(written_.data());
  if (count == 0 || rte_mempool_get_bulk(pool_.get(), slots, count) != 0) return {};
  const Burst packets = Burst(written_).first(count);
  for (const rte_mbuf* packet : packets) prefetch_to_write(packet, sizeof *packet);
  for (rte_mbuf* packet : packets) rte_pktmbuf_reset(packet);
  for (size_t i = 0; i < count; ++i) {
    rte_mbuf* packet = written_[i];
    const Stamp& stamp = workload_.stamp_of(packet) = {{}, next_number_ + i, flow_};
    const Bytes frame(frame_of(packet).data(), ethernet::kHeaderBytes + workload_.size_of(stamp));
    if (i + 1 < count) prefetch_to_write(frame_of(written_[i + 1]).data(), frame.size());
    set_frame(packet, frame);
    ethernet::write_header(frame, gateway_mac_, kSourceMac, ethernet::kTypeIpv4);
    workload_.write_inner(frame.subspan(ethernet::kHeaderBytes), stamp);
  }
  return packets;
}

}  // namespace warpseal::bench
