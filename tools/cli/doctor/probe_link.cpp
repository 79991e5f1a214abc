#include "tools/cli/doctor/probe_link.h"

#include <numeric>

#include "pipeline/io/vlan.h"
#include "pipeline/ipsec/random.h"
#include "pipeline/net/udp.h"

namespace warpseal::cli {
namespace {

constexpr size_t kProbesAtOnce = 32;
constexpr size_t kMarkBytes = 8;
constexpr std::chrono::milliseconds kProbeTimeout{500};

}  // namespace

ProbeLink::ProbeLink(Port& sender, Port& receiver, const PacketPool& pool)
    : sender_(sender), receiver_(receiver), pool_(pool), run_(random_number()) {}

std::vector<uint8_t> ProbeLink::frame_for(const Probe& probe, uint32_t number) const {
  const size_t tag_bytes = probe.tags * ethernet::kTagBytes;
  std::vector<uint8_t> frame(ethernet::kHeaderBytes + tag_bytes + probe.ip_bytes);
  std::iota(frame.begin(), frame.end(), static_cast<uint8_t>(number));
  ethernet::write_header(frame, probe.to.value_or(receiver_.mac()), sender_.mac(), 0);
  uint8_t* type = &frame[2 * sizeof(Mac)];
  for (unsigned left = probe.tags; left != 0; --left, type += ethernet::kTagBytes) {
    store_be16(type, left == 2 ? ethernet::kTypeQinq : ethernet::kTypeVlan);
    store_be16(type + 2, Probe::kVlan);
  }
  store_be16(type, ethernet::kTypeIpv4);

  constexpr uint32_t kBenchmarking = 0xc612'0000;  // 198.18.0.0/15
  const IpHeader header{Ipv4{kBenchmarking + probe.flow}, Ipv4{kBenchmarking + 0x1'0001},
                        probe.spi ? protocol::kEsp : protocol::kUdp};
  const Bytes payload = header.write(Bytes(frame).last(probe.ip_bytes)).next_layer().bytes;
  if (probe.spi) {
    store_be32(payload.data(), *probe.spi);
  } else {
    udp::write_header(payload, 49152 + 7 * probe.flow, 9);
  }
  store_be64(Bytes(frame).last(kMarkBytes).data(), uint64_t{run_} << 32 | number);
  return frame;
}

size_t ProbeLink::transmit(std::span<const std::vector<uint8_t>> frames) {
  std::array<rte_mbuf*, kProbesAtOnce> burst{};
  size_t count = 0;
  for (const std::vector<uint8_t>& frame : frames) {
    if ((burst[count] = pool_.allocate(frame.size())) == nullptr) break;
    std::ranges::copy(frame, frame_of(burst[count++]).begin());
  }
  const size_t taken = sender_.transmit(0, Burst(burst).first(count));
  rte_pktmbuf_free_bulk(burst.data() + taken, count - taken);
  return taken;
}

template <class Take>
void ProbeLink::receive(const Take& take) {
  std::array<rte_mbuf*, 2 * kProbesAtOnce> room{};
  for (uint16_t queue = 0; queue < receiver_.receive_queues(); ++queue) {
    for (rte_mbuf* packet : receiver_.receive(queue, room)) {
      if (packet->nb_segs == 1 && packet->data_len >= ethernet::kHeaderBytes + kMarkBytes) {
        restore_tags(packet);
        const uint8_t* mark = frame_of(packet).last(kMarkBytes).data();
        if (load_be32(mark) == run_) take(frame_of(packet), load_be32(mark + 4), queue);
      }
      rte_pktmbuf_free(packet);
    }
  }
}

std::vector<ProbeLink::Fate> ProbeLink::send(std::span<const Probe> probes) {
  ++run_;
  std::vector<std::vector<uint8_t>> frames;
  for (const Probe& probe : probes) frames.push_back(frame_for(probe, frames.size()));
  std::vector<Fate> fates(probes.size());
  size_t arrived = 0;
  for (size_t sent = 0; sent == arrived && sent < frames.size();) {
    const size_t end = std::min(sent + kProbesAtOnce, frames.size());
    for (const Instant deadline = Clock::now() + kProbeTimeout; arrived < end;) {
      if (Clock::now() > deadline) return fates;
      if (sent < end) sent += transmit(std::span(frames).subspan(sent, end - sent));
      receive([&](ConstBytes frame, uint32_t number, uint16_t queue) {
        if (number >= fates.size() || fates[number].state != Fate::kLost) return;
        fates[number] = {std::ranges::equal(frame, frames[number]) ? Fate::kIntact : Fate::kChanged,
                         queue};
        ++arrived;
      });
    }
  }
  return fates;
}

ProbeLink::Rates ProbeLink::flood(size_t ip_bytes, Duration time) {
  ++run_;
  const std::vector frames(kProbesAtOnce, frame_for({ip_bytes}, 0));
  size_t sent = 0;
  size_t received = 0;
  Instant last = Clock::now();
  const auto count = [&](ConstBytes /*frame*/, uint32_t /*number*/, uint16_t /*queue*/) {
    ++received;
  };
  const Instant start = last;
  for (; last < start + time; last = Clock::now()) {
    sent += transmit(frames);
    receive(count);
  }
  const double sending = in_seconds(last - start);
  for (size_t before = received; received < sent && Clock::now() < last + kProbeTimeout / 5;
       before = received) {
    receive(count);
    if (received != before) last = Clock::now();
  }
  return {static_cast<double>(sent) / sending,
          static_cast<double>(received) / in_seconds(last - start)};
}

}  // namespace warpseal::cli
