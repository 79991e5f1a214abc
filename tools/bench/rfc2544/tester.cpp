#include "tools/bench/rfc2544/tester.h"

#include <algorithm>
#include <thread>

#include "pipeline/ipsec/encapsulation.h"
#include "pipeline/net/udp.h"

namespace warpseal::bench::rfc2544 {
namespace {

using namespace std::chrono_literals;

constexpr uint16_t kFromPort = 49184;  // RFC 2544 appendix C.2.6.4
constexpr uint16_t kToPort = 7;
constexpr size_t kFcsBytes = 4;
constexpr uint16_t kTesterMtu = 1800;  // for ESP around 1,500 bytes
constexpr size_t kFramesAtOnce = 32;
constexpr uint64_t kMaxTimed = 100'000;

EalSettings eal_settings_of(const Wiring& wiring) {
  EalSettings settings{{}, {}, {}, false, 64};
  for (const std::string& device : {wiring.send_device, wiring.receive_device}) {
    (device.starts_with("net_") ? settings.virtual_devices : settings.pci_devices)
        .push_back(device);
  }
  settings.hugepages = !settings.pci_devices.empty();
  return settings;
}

bool is_test_frame(Bytes frame) {
  if (ethernet::type(frame) != ethernet::kTypeIpv4) return false;
  const auto ip = IpPacket::parse_start(frame.subspan(ethernet::kHeaderBytes), false);
  if (!ip) return false;
  const NextLayer next = ip->next_layer();
  if (next.starts(protocol::kEsp, 0)) return true;
  if (!next.starts(protocol::kUdp, udp::kHeaderBytes + sizeof(uint32_t))) return false;
  const uint16_t to = udp::destination_port(next.bytes);
  const bool has_spi = udp::length(next.bytes) > 2 * udp::kHeaderBytes &&
                       load_be32(&next.bytes[udp::kHeaderBytes]) != 0;
  return to == kToPort || (to == Encapsulation::kNatPort && has_spi);
}

// One flow keeps its order, so without loss the nth frame to arrive is the nth that was sent. That
// also holds for frames that arrive encrypted.
class Stopwatch {
 public:
  explicit Stopwatch(uint64_t frames) : stride_((frames / kMaxTimed) | 1) {
    times_.reserve(frames / stride_ + 1);
  }

  void note_sent(uint64_t total, Instant now) {
    while (times_.size() * stride_ < total) times_.push_back(-now.time_since_epoch());
  }
  void note_received(uint64_t total, Instant now) {
    while (stopped_ < times_.size() && stopped_ * stride_ < total) {
      times_[stopped_++] += now.time_since_epoch();
    }
  }
  Trial::Latency latency() {
    std::ranges::sort(times_);
    const auto at = [&](size_t percent) {
      return 1e6 * in_seconds(times_[(times_.size() - 1) * percent / 100]);
    };
    return {at(50), at(99), at(100)};
  }

 private:
  uint64_t stride_;  // odd, so that it meets every place in a burst
  std::vector<Duration> times_;
  size_t stopped_ = 0;
};

}  // namespace

Tester::Tester(const Wiring& wiring)
    : wiring_(wiring),
      eal_(eal_settings_of(wiring)),
      sender_({wiring.send_device, RTE_ETHER_MTU, 1}, 1),
      receiver_({wiring.receive_device, kTesterMtu, 1}, 1) {
  pool_.emplace(sender_.buffers_needed() + receiver_.buffers_needed() + 1024, kTesterMtu,
                sender_.socket());
  sender_.start(*pool_);
  receiver_.start(*pool_, Port::RxMode::kPromiscuous);
  find_gateway();
}

void Tester::find_gateway() {
  constexpr Mac kEveryone{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
  for (const Instant deadline = Clock::now() + 10s; !gateway_mac_;) {
    if (Clock::now() > deadline) {
      throw std::runtime_error(
          fmt::format("{} does not answer ARP; start the daemon, and check --send and --gateway",
                      to_string(Address(wiring_.gateway))));
    }
    send_arp(sender_, {Arp::kRequest, sender_.mac(), wiring_.source, {}, wiring_.gateway},
             kEveryone);
    std::this_thread::sleep_for(100ms);
    receive(sender_);
  }
}

Tester::Headers Tester::headers_for(uint16_t frame_bytes) const {
  std::vector<uint8_t> frame(frame_bytes - kFcsBytes);
  ethernet::write_header(frame, *gateway_mac_, sender_.mac(), ethernet::kTypeIpv4);
  const IpPacket ip = IpHeader{wiring_.source, wiring_.destination, protocol::kUdp}.write(
      Bytes(frame).subspan(ethernet::kHeaderBytes));
  udp::write_header(ip.next_layer().bytes, kFromPort, kToPort);
  return load_native<Headers>(frame.data());
}

Trial Tester::run(const FrameSizes& sizes, double per_second, Duration time) {
  std::vector<Headers> headers;
  for (const uint16_t bytes : sizes.bytes) headers.push_back(headers_for(bytes));
  Trial trial{per_second, in_seconds(time)};
  Stopwatch stopwatch(static_cast<uint64_t>(per_second * trial.seconds));
  const auto take_in = [&] {
    receive(sender_);
    const size_t count = receive(receiver_);
    if (count != 0) stopwatch.note_received(trial.received += count, Clock::now());
    return count;
  };

  // Frames that are due while this thread is held up are not made up for by a burst, which would
  // test the gateway's rings. They are left out of the rate that is reported.
  double owed = 1;
  const Instant start = Clock::now();
  for (Instant before = start, now = start; now < start + time; now = Clock::now()) {
    owed += per_second * in_seconds(now - std::exchange(before, now));
    owed = std::min(owed, 4.0 * kFramesAtOnce);
    if (const size_t count = std::min(static_cast<size_t>(owed), kFramesAtOnce)) {
      const size_t sent = offer(sizes, headers, trial.sent, count);
      owed -= static_cast<double>(sent);
      stopwatch.note_sent(trial.sent += sent, now);
    }
    take_in();
  }
  // Section 23 waits two seconds. Short trials would spend their time on that.
  const Duration patience = std::clamp<Duration>(time / 5, 1s, 2s);
  for (Instant heard = Clock::now(); trial.received < trial.sent;) {
    const Instant now = Clock::now();
    if (take_in() != 0) {
      heard = now;
    } else if (now > heard + patience) {
      break;
    }
  }
  if (trial.sent != 0 && trial.received == trial.sent) trial.latency = stopwatch.latency();
  return trial;
}

size_t Tester::offer(const FrameSizes& sizes, std::span<const Headers> headers, uint64_t first,
                     size_t count) {
  std::array<rte_mbuf*, kFramesAtOnce> frames;
  if (rte_pktmbuf_alloc_bulk(pool_->get(), frames.data(), count) != 0) return 0;
  for (size_t i = 0, turn = first % headers.size(); i < count; ++i) {
    uint8_t* frame = frame_of(frames[i]).data();
    set_frame(frames[i], {frame, sizes.bytes[turn] - kFcsBytes});
    store_native(frame, headers[turn]);
    turn = turn + 1 < headers.size() ? turn + 1 : 0;
  }
  const size_t taken = sender_.transmit(0, Burst(frames).first(count));
  rte_pktmbuf_free_bulk(frames.data() + taken, count - taken);
  // A NIC refuses what its own link has no time for. memif's ring is the gateway's, so what finds
  // it full is lost, as on a wire.
  return wiring_.send_device.starts_with("net_memif") ? count : taken;
}

size_t Tester::receive(Port& port) {
  std::array<rte_mbuf*, 2 * kFramesAtOnce> room;
  const Burst frames = port.receive(0, room);
  size_t count = 0;
  for (const rte_mbuf* packet : frames) {
    const Bytes frame = frame_of(packet);
    if (frame.size() < ethernet::kHeaderBytes) continue;
    if (is_test_frame(frame)) {
      ++count;
    } else if (ethernet::type(frame) == ethernet::kTypeArp) {
      if (const auto arp = Arp::parse(frame)) answer(port, *arp);
    }
  }
  rte_pktmbuf_free_bulk(frames.data(), frames.size());
  return count;
}

void Tester::answer(Port& port, const Arp& arp) {
  const bool is_sender = &port == &sender_;
  if (is_sender && arp.sender == wiring_.gateway) gateway_mac_ = arp.sender_mac;
  if (arp.operation == Arp::kRequest &&
      arp.target == (is_sender ? wiring_.source : wiring_.destination)) {
    send_arp(port, {Arp::kReply, port.mac(), arp.target, arp.sender_mac, arp.sender},
             arp.sender_mac);
  }
}

void Tester::send_arp(Port& port, const Arp& arp, const Mac& to) {
  rte_mbuf* packet = pool_->allocate(Arp::kFrameBytes);
  if (packet == nullptr) return;
  arp.write(frame_of(packet), to);
  if (port.transmit(0, {&packet, 1}) == 0) rte_pktmbuf_free(packet);
}

}  // namespace warpseal::bench::rfc2544
