#include "tools/bench/rfc2544/tester.h"

#include <algorithm>
#include <latch>
#include <thread>

#include "common/cores.h"
#include "common/device_arguments.h"
#include "pipeline/ipsec/encapsulation.h"
#include "pipeline/net/udp.h"
#include "tools/bench/progress.h"
#include "tools/bench/rfc2544/memif_server.h"

namespace warpseal::bench::rfc2544 {
namespace {

using namespace std::chrono_literals;

constexpr uint16_t kFromPort = 49184;  // RFC 2544 appendix C.2.6.4
constexpr uint16_t kToPort = 7;
constexpr size_t kFcsBytes = 4;
constexpr uint16_t kTesterMtu = 1800;  // for ESP around 1,500 bytes
constexpr size_t kFramesAtOnce = TesterPort::kMaxBurst;
// Threads would only fight over a queue if each sent the frames of less time.
constexpr double kMinBurstSeconds = 10e-6;
constexpr std::chrono::seconds kClientPatience{60};
constexpr size_t kPlainHeaderBytes =
    ethernet::kHeaderBytes + Ipv4Header::kBytes + udp::kHeaderBytes;

EalSettings eal_settings_of(const Wiring& wiring) {
  EalSettings settings{{wiring.send_device, wiring.receive_device}, {}, false, 64};
  std::erase_if(settings.devices, is_memif_server);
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
      sides_{{nullptr, wiring_.source, wiring_.gateway}, {nullptr, wiring_.destination}} {
  const bool shares_queues =
      is_memif_server(wiring_.send_device) && is_memif_server(wiring_.receive_device);
  duties_ = (shares_queues ? share_duties : deal_duties)(wiring_.senders, wiring_.queues,
                                                         std::max<size_t>(wiring_.cores.size(), 1));
  if (wiring_.tunnel) {
    sides_.inbound.own = wiring_.tunnel->remote.value().ipv4();
    sides_.inbound.gateway = wiring_.tunnel->local.ipv4();
  }
  // A thread that failed at the start of a trial would leave the others waiting.
  const std::vector<unsigned> allowed = allowed_cores();
  for (const unsigned& core : wiring_.cores) run_on_cores({&core, 1});
  run_on_cores(allowed);
  open_ports();
}

void Tester::open_ports() {
  const ByDirection<std::string> devices{wiring_.send_device, wiring_.receive_device};
  MemifServer server(std::array{devices.outbound, devices.inbound});
  std::vector<DpdkPort*> driven;
  for (const Direction direction : kDirections) {
    if (is_memif_server(devices[direction])) continue;
    const uint16_t mtu = direction == Direction::kOutbound ? RTE_ETHER_MTU : kTesterMtu;
    auto port = std::make_unique<DpdkPort>(devices[direction], mtu, wiring_.queues);
    driven.push_back(port.get());
    sides_[direction].port = std::move(port);
  }
  if (!driven.empty()) make_pool(driven);
  for (DpdkPort* port : driven) {
    const bool faces_plain_port = port == sides_.outbound.port.get();
    port->start(*pool_, faces_plain_port ? Port::RxMode::kOwn : Port::RxMode::kPromiscuous);
  }
  if (driven.size() == kDirections.size()) return;

  show_progress(fmt::format("waiting up to {} s for the daemon", kClientPatience.count()));
  const Instant deadline = Clock::now() + kClientPatience;
  for (const Direction direction : kDirections) {
    if (sides_[direction].port) continue;
    auto port = server.await_client(devices[direction], deadline);
    if (!port->has_queues(wiring_.queues)) {
      throw std::runtime_error(fmt::format(
          "both ends of a memif need the same number of queues; give --queues {}", port->queues()));
    }
    sides_[direction].port = std::move(port);
  }
}

// A fast NIC's rings are large, and shrink if there are not enough hugepages.
void Tester::make_pool(std::span<DpdkPort* const> ports) {
  constexpr size_t kForDrivers = size_t{64} << 20;
  const int socket = ports.front()->port().socket();
  const auto buffers = [&] {
    size_t sum = 1024 * (threads() + 1);
    for (DpdkPort* one : ports) sum += one->port().buffers_needed();
    return sum;
  };
  // The first receives nothing but ARP, unless the tester sends ESP.
  for (DpdkPort* one : ports) {
    while (one->port().can_halve_rings() &&
           !DmaMemory::has_room(PacketPool::bytes_for(buffers(), kTesterMtu, 0) + kForDrivers,
                                socket)) {
      one->port().halve_rings();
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
    send_arp(side, {Arp::kRequest, side.port->mac(), side.own, {}, gateway}, kEveryone);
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
    ethernet::write_header(frame, side.gateway_mac.value(), side.port->mac(), ethernet::kTypeIpv4);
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
  for (const Direction direction : kDirections) sides_[direction].port->check();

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
  const auto min_count = static_cast<size_t>(sender.per_second * kMinBurstSeconds);
  if (count < std::clamp<size_t>(min_count, 1, kFramesAtOnce / 2)) return;
  const size_t sent = offer(sender, count);
  sender.owed -= static_cast<double>(sent);
  stopwatch.note_sent(sent, now);
}

size_t Tester::offer(Sender& sender, size_t count, uint64_t sequence_step) {
  TesterPort& port = *sides_[sender.duty.direction].port;
  const bool is_esp = !sender.sealers.empty();
  const size_t sizes = sender.plain_frames.size();
  std::array<uint8_t, kFramesAtOnce> turns;
  std::array<uint16_t, kFramesAtOnce> lengths;
  for (size_t i = 0, turn = sender.turn; i < count; ++i, turn = turn + 1 < sizes ? turn + 1 : 0) {
    turns[i] = turn;
    lengths[i] = is_esp ? ethernet::kHeaderBytes + sender.sealers[turn].size()
                        : sender.plain_frames[turn].size();
  }
  uint64_t sequence = 0;
  const auto begin = [&](size_t frames) {
    if (is_esp) sequence = last_sequence_.fetch_add(frames * sequence_step);
  };
  const bool writes_payload = !is_esp && port.has_gateways_buffers();
  const auto write = [&](size_t i, Bytes frame) {
    std::memcpy(frame.data(), sender.plain_frames[turns[i]].data(),
                writes_payload ? frame.size() : kPlainHeaderBytes);
    if (!is_esp) return;
    sender.sealers[turns[i]].write(&frame[ethernet::kHeaderBytes], sequence += sequence_step);
  };
  const size_t sent = port.send(
      sender.duty.queue, {std::span(lengths).first(count), std::cref(begin), std::cref(write)});
  sender.turn = (sender.turn + sent) % sizes;
  return sent;
}

size_t Tester::receive(Side& side, uint16_t queue) {
  size_t count = 0;
  const auto read = [&](Bytes frame) {
    if (frame.size() < ethernet::kHeaderBytes) return;
    if (is_test_frame(frame)) {
      ++count;
    } else if (ethernet::type(frame) == ethernet::kTypeArp) {
      if (const auto arp = Arp::parse(frame)) answer(side, *arp);
    }
  };
  side.port->receive(queue, std::cref(read));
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
    send_arp(side, {Arp::kReply, side.port->mac(), arp.target, arp.sender_mac, arp.sender},
             arp.sender_mac);
  }
}

void Tester::send_arp(Side& side, const Arp& arp, const Mac& to) {
  constexpr std::array<uint16_t, 1> kLength{Arp::kFrameBytes};
  side.port->send(0, {kLength, [](size_t /*count*/) {},
                      [&](size_t /*index*/, Bytes frame) { arp.write(frame, to); }});
}

}  // namespace warpseal::bench::rfc2544
