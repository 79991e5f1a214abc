#include "tools/bench/rfc2544/tester.h"

#include <algorithm>
#include <latch>
#include <thread>

#include "common/cores.h"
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
constexpr size_t kPlainHeaderBytes =
    ethernet::kHeaderBytes + Ipv4Header::kBytes + udp::kHeaderBytes;

EalSettings eal_settings_of(const Wiring& wiring) {
  EalSettings settings{{wiring.send_device, wiring.receive_device}, {}, false, 64};
  settings.hugepages = std::ranges::any_of(settings.devices, is_nic);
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

Port open_port(const std::string& device, uint16_t mtu, uint16_t queues) {
  return {{.device = device, .mtu = mtu, .queues = queues}, queues};
}

Trial::Latency percentiles_of(std::vector<Duration>& times) {
  std::ranges::sort(times);
  const auto at = [&](size_t percent) {
    return 1e6 * in_seconds(times[(times.size() - 1) * percent / 100]);
  };
  return {at(50), at(99), at(100)};
}

}  // namespace

Tester::Tester(Wiring wiring)
    : wiring_(std::move(wiring)),
      eal_(eal_settings_of(wiring_)),
      sides_{{open_port(wiring_.send_device, RTE_ETHER_MTU, wiring_.queues), wiring_.source,
              wiring_.gateway},
             {open_port(wiring_.receive_device, kTesterMtu, wiring_.queues), wiring_.destination}},
      duties_(
          deal_duties(wiring_.senders, wiring_.queues, std::max<size_t>(wiring_.cores.size(), 1))) {
  if (wiring_.tunnel) {
    sides_.inbound.own = wiring_.tunnel->remote.value().ipv4();
    sides_.inbound.gateway = wiring_.tunnel->local.ipv4();
  }
  // A thread that failed at the start of a trial would leave the others waiting.
  const std::vector<unsigned> allowed = allowed_cores();
  for (const unsigned& core : wiring_.cores) run_on_cores({&core, 1});
  run_on_cores(allowed);

  for (const Direction direction : kDirections) {
    const Port& port = sides_[direction].port;
    if (port.receive_queues() != wiring_.queues || port.transmit_queues() != wiring_.queues) {
      throw std::runtime_error(
          fmt::format("--queues is {}, but the port is {}", wiring_.queues, port.description()));
    }
  }
  make_pool();
  sides_.outbound.port.start(*pool_);
  sides_.inbound.port.start(*pool_, Port::RxMode::kPromiscuous);
}

// A fast NIC's rings are large, and shrink if there are not enough hugepages.
void Tester::make_pool() {
  constexpr size_t kForDrivers = size_t{64} << 20;
  const std::array ports{&sides_.outbound.port, &sides_.inbound.port};
  const int socket = ports[0]->socket();
  const auto buffers = [&] {
    return ports[0]->buffers_needed() + ports[1]->buffers_needed() + 1024 * (threads() + 1);
  };
  // The first receives nothing but ARP, unless the tester sends ESP.
  for (Port* port : ports) {
    while (port->can_halve_rings() &&
           !DmaMemory::has_room(PacketPool::bytes_for(buffers(), kTesterMtu, 0) + kForDrivers,
                                socket)) {
      port->halve_rings();
    }
  }
  pool_.emplace(buffers(), kTesterMtu, socket);
}

void Tester::find_gateway() {
  find_mac(sides_.outbound, "--send and --gateway");
  if (wiring_.tunnel) find_mac(sides_.inbound, "--receive and --config");
  has_found_gateway_ = true;
  if (wiring_.tunnel) find_sequence_number();
}

void Tester::find_mac(Side& side, std::string_view flags) {
  constexpr Mac kEveryone{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
  const Ipv4 gateway = side.gateway.value();
  for (const Instant deadline = Clock::now() + 10s; !side.gateway_mac;) {
    if (Clock::now() > deadline) {
      throw std::runtime_error(fmt::format("{} does not answer ARP; start the daemon, and check {}",
                                           to_string(Address(gateway)), flags));
    }
    send_arp(side, {Arp::kRequest, side.port.mac(), side.own, {}, gateway}, kEveryone);
    receive_for(side, 100ms);
  }
}

// The gateway remembers its replay window from earlier tests, even across a restart. So this sends
// ever higher numbers until some come out. The steps are small, since what the last round skips
// is lost to all later tests.
void Tester::find_sequence_number() {
  const uint64_t most = wiring_.tunnel->esn ? uint64_t{1} << 40 : uint64_t{1} << 31;
  Sender sender = make_sender({Direction::kInbound, true, 0, 1}, {"64", {64}}, 0);
  while (last_sequence_ < most) {
    offer(sender, kFramesAtOnce, std::clamp<uint64_t>(last_sequence_ / 1024, 1 << 12, 1 << 24));
    if (receive_for(sides_.outbound, 3ms) == 0) continue;
    receive_for(sides_.outbound, 100ms);  // the rest
    return;
  }
  throw std::runtime_error(
      "the gateway passes none of the tester's ESP; check that --config is the file that it runs "
      "with, and see its drops in `warpseal status`. If earlier tests have used up the sequence "
      "numbers, change the inbound key");
}

Tester::Sender Tester::make_sender(const Duty& duty, const FrameSizes& sizes,
                                   double per_second) const {
  Sender sender{duty, per_second * duty.share};
  const Side& side = sides_[duty.direction];
  const bool is_esp = duty.direction == Direction::kInbound;
  const IpHeader header = is_esp ? IpHeader{wiring_.destination, wiring_.source, protocol::kUdp}
                                 : IpHeader{wiring_.source, wiring_.destination, protocol::kUdp};
  for (const uint16_t bytes : sizes.bytes) {
    const Bytes frame = sender.plain_frames.emplace_back(bytes - kFcsBytes);
    ethernet::write_header(frame, side.gateway_mac.value(), side.port.mac(), ethernet::kTypeIpv4);
    const IpPacket ip = header.write(frame.subspan(ethernet::kHeaderBytes));
    // A flow for each queue, so that the RSS of the gateway's NIC can spread them too.
    udp::write_header(ip.next_layer().bytes, kFromPort + duty.queue, kToPort);
    if (is_esp) sender.sealers.emplace_back(wiring_.tunnel.value(), ip.bytes());
  }
  return sender;
}

Trial Tester::run(const FrameSizes& sizes, double per_second, Duration time) {
  Trial trial{per_second, in_seconds(time)};
  const bool is_duplex = wiring_.senders.outbound != 0 && wiring_.senders.inbound != 0;
  const double each_way = is_duplex ? per_second / 2 : per_second;
  const auto frames = static_cast<uint64_t>(each_way * trial.seconds);
  ByDirection<Stopwatch> watches{Stopwatch(frames), Stopwatch(frames)};
  std::vector<std::deque<Sender>> senders(threads());
  for (size_t thread = 0; thread < threads(); ++thread) {
    for (const Duty& duty : duties_[thread]) {
      if (duty.sends) senders[thread].push_back(make_sender(duty, sizes, each_way));
    }
  }

  std::latch ready(static_cast<ptrdiff_t>(threads()));
  std::latch has_sent(static_cast<ptrdiff_t>(threads()));
  const auto work = [&](const std::stop_token& stop, size_t thread) {
    if (!wiring_.cores.empty()) run_on_cores({&wiring_.cores[thread], 1});
    const DpdkThread registration;
    const auto take_in = [&] {
      for (const Duty& duty : duties_[thread]) {
        const size_t count = duty.sends ? 0 : receive(sides_[reverse(duty.direction)], duty.queue);
        if (count != 0 && duty.share != 0)
          watches[duty.direction].note_received(count, Clock::now());
      }
    };
    ready.arrive_and_wait();
    const Instant start = Clock::now();
    for (Instant before = start, now = start; now < start + time; now = Clock::now()) {
      const Duration passed = now - std::exchange(before, now);
      for (Sender& sender : senders[thread]) {
        send_due(sender, passed, now, watches[sender.duty.direction]);
      }
      take_in();
    }
    has_sent.count_down();
    while (!stop.stop_requested()) take_in();
  };
  std::vector<std::jthread> workers;
  for (size_t thread = 0; thread < threads(); ++thread) workers.emplace_back(work, thread);

  has_sent.wait();
  trial.sent_as_esp = watches.inbound.sent();
  trial.sent = watches.outbound.sent() + trial.sent_as_esp;
  const auto received = [&] { return watches.outbound.received() + watches.inbound.received(); };
  // Section 23 waits two seconds. Short trials would spend their time on that.
  const Duration patience = std::clamp<Duration>(time / 5, 1s, 2s);
  for (Instant heard = Clock::now(); received() < trial.sent && Clock::now() < heard + patience;) {
    const uint64_t before = received();
    std::this_thread::sleep_for(5ms);
    if (received() != before) heard = Clock::now();
  }
  workers.clear();
  trial.received = received();

  if (wiring_.tunnel && !wiring_.tunnel->esn && last_sequence_ > UINT32_MAX) {
    throw std::runtime_error("the tunnel's sequence numbers are used up; set esn = true");
  }
  std::vector<Duration> latencies;
  for (const Direction direction : kDirections) watches[direction].add_latencies_to(latencies);
  if (!latencies.empty() && trial.received == trial.sent) trial.latency = percentiles_of(latencies);
  return trial;
}

// Frames that are due while this thread is held up are not made up for by a burst, which would
// test the gateway's rings. They are left out of the rate that is reported.
void Tester::send_due(Sender& sender, Duration since_last, Instant now, Stopwatch& stopwatch) {
  sender.owed =
      std::min(sender.owed + sender.per_second * in_seconds(since_last), 4.0 * kFramesAtOnce);
  const size_t count = std::min(static_cast<size_t>(sender.owed), kFramesAtOnce);
  if (count == 0) return;
  const size_t sent = offer(sender, count);
  sender.owed -= static_cast<double>(sent);
  stopwatch.note_sent(sent, now);
}

size_t Tester::offer(Sender& sender, size_t count, uint64_t sequence_step) {
  std::array<rte_mbuf*, kFramesAtOnce> frames;
  if (rte_pktmbuf_alloc_bulk(pool_->get(), frames.data(), count) != 0) return 0;
  const bool is_esp = !sender.sealers.empty();
  uint64_t sequence = is_esp ? last_sequence_.fetch_add(count * sequence_step) : 0;
  const size_t sizes = sender.plain_frames.size();
  for (size_t i = 0, turn = sender.turn; i < count; ++i, turn = turn + 1 < sizes ? turn + 1 : 0) {
    uint8_t* frame = frame_of(frames[i]).data();
    const std::vector<uint8_t>& plain = sender.plain_frames[turn];
    std::memcpy(frame, plain.data(), kPlainHeaderBytes);
    if (is_esp)
      sender.sealers[turn].write(frame + ethernet::kHeaderBytes, sequence += sequence_step);
    set_frame(frames[i], {frame, is_esp ? ethernet::kHeaderBytes + sender.sealers[turn].size()
                                        : plain.size()});
  }
  Side& side = sides_[sender.duty.direction];
  const size_t taken = transmit(side, sender.duty.queue, Burst(frames).first(count));
  // A NIC refuses what its own link has no time for. memif's ring is the gateway's, so what finds
  // it full is lost, as on a wire.
  const size_t sent = side.port.name().starts_with("net_memif") ? count : taken;
  sender.turn = (sender.turn + sent) % sizes;
  return sent;
}

size_t Tester::transmit(Side& side, uint16_t queue, Burst frames) {
  std::unique_lock lock(side.first_queue, std::defer_lock);
  if (queue == 0) lock.lock();
  const size_t taken = side.port.transmit(queue, frames);
  rte_pktmbuf_free_bulk(frames.data() + taken, frames.size() - taken);
  return taken;
}

size_t Tester::receive(Side& side, uint16_t queue) {
  std::array<rte_mbuf*, 2 * kFramesAtOnce> room;
  const Burst frames = side.port.receive(queue, room);
  size_t count = 0;
  for (const rte_mbuf* packet : frames) {
    const Bytes frame = frame_of(packet);
    if (frame.size() < ethernet::kHeaderBytes) continue;
    if (is_test_frame(frame)) {
      ++count;
    } else if (ethernet::type(frame) == ethernet::kTypeArp) {
      if (const auto arp = Arp::parse(frame)) answer(side, *arp);
    }
  }
  rte_pktmbuf_free_bulk(frames.data(), frames.size());
  return count;
}

size_t Tester::receive_for(Side& side, Duration time) {
  size_t count = 0;
  for (const Instant end = Clock::now() + time; Clock::now() < end;) {
    std::this_thread::sleep_for(1ms);
    for (uint16_t queue = 0; queue < wiring_.queues; ++queue) count += receive(side, queue);
  }
  return count;
}

void Tester::answer(Side& side, const Arp& arp) {
  if (!has_found_gateway_ && arp.sender == side.gateway) side.gateway_mac = arp.sender_mac;
  if (arp.operation == Arp::kRequest && arp.target == side.own) {
    send_arp(side, {Arp::kReply, side.port.mac(), arp.target, arp.sender_mac, arp.sender},
             arp.sender_mac);
  }
}

void Tester::send_arp(Side& side, const Arp& arp, const Mac& to) {
  rte_mbuf* packet = pool_->allocate(Arp::kFrameBytes);
  if (packet == nullptr) return;
  arp.write(frame_of(packet), to);
  transmit(side, 0, {&packet, 1});
}

}  // namespace warpseal::bench::rfc2544
