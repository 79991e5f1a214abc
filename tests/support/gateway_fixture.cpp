#include "tests/support/gateway_fixture.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "pipeline/io/eal.h"

namespace warpseal::test {
namespace {

constexpr size_t kRingPackets = 4096;

void configure(PortConfig& port, const char* own, const char* neighbour, const Mac& mac) {
  const Prefix address = *parse_prefix(own);
  port.links.resize(1);
  port.links[0].addresses.push_back(address);
  port.routes.push_back({address.network(), std::nullopt});
  port.neighbours.push_back({*parse_address(neighbour), mac});
}

SaConfig make_sa(uint32_t spi, const Suite& suite) {
  const Data key = noise(suite.key_bytes(), spi);
  const Data auth_key = noise(suite.auth_key_bytes(), ~spi);
  return {spi, {key.begin(), key.end()}, {auth_key.begin(), auth_key.end()}};
}

uint8_t next_header_of(const Data& inner) {
  return inner.at(0) == 0x30 ? 97 : inner[0] >> 4 == 6 ? 41 : 4;
}

// DPDK starts once in a process.
class DpdkEnvironment final : public testing::Environment {
  void SetUp() override {
    spdlog::set_level(spdlog::level::err);
    eal_.emplace(EalSettings{});
  }
  void TearDown() override { eal_.reset(); }

  std::optional<Eal> eal_;
};
const testing::Environment* const kDpdk = testing::AddGlobalTestEnvironment(new DpdkEnvironment);

}  // namespace

GatewayTest::GatewayTest() {
  config.state_dir = state.path();
  config.key_slots = kKeySlots;
  configure(config.ports[kPlainPort], "10.1.0.1/24", "10.1.0.2", kHostMac);
  configure(config.ports[kCipherPort], "192.0.2.1/24", "192.0.2.2", kPeerMac);
  add_tunnel("10.2.0.0/24");
}

void GatewayTest::TearDown() {
  if (!gateway) return;
  settle();
  gateway->stop();
  collect();
  uint64_t came = 0;
  uint64_t went = 0;
  for (const auto& lane : gateway->lanes()) {
    for (const Stats::PortCounters& port : lane->stats().ports) {
      came += port.received.value() + port.generated.value();
      went += port.sent.value() + port.delivered_locally.value();
    }
  }
  for (const auto& [reason, count] : drops()) went += count;
  EXPECT_EQ(came, went);
  EXPECT_EQ(gateway->pool().in_use(), buffers_withheld);
}

TunnelConfig& GatewayTest::add_tunnel(const std::string& remote_subnet, std::string_view suite) {
  const auto number = static_cast<uint32_t>(config.tunnels.size());
  TunnelConfig& tunnel = config.tunnels.emplace_back();
  tunnel.name = "tunnel-" + std::to_string(number);
  tunnel.local = *parse_address("192.0.2.1");
  tunnel.remote = *parse_address("192.0.2.2");
  tunnel.local_subnets = {*parse_prefix("10.1.0.0/16")};
  tunnel.remote_subnets = {*parse_prefix(remote_subnet)};
  tunnel.suite = find_suite(suite);
  tunnel.outbound = make_sa(0x1000 + number, *tunnel.suite);
  tunnel.inbound = {make_sa(0x2000 + number, *tunnel.suite)};
  return tunnel;
}

void GatewayTest::add_ipv6() {
  configure(config.ports[kPlainPort], "2001:db8:1::1/64", "2001:db8:1::2", kHostMac);
  configure(config.ports[kCipherPort], "2001:db8::1/64", "2001:db8::2", kPeerMac);
  config.tunnels[0].local_subnets.push_back(*parse_prefix("2001:db8:1::/48"));
  config.tunnels[0].remote_subnets.push_back(*parse_prefix("2001:db8:2::/64"));
}

void GatewayTest::use_outer_ipv6() {
  config.tunnels[0].local = *parse_address(outer_from_peer.destination = "2001:db8::1");
  config.tunnels[0].remote = *parse_address(outer_from_peer.source = "2001:db8::2");
}

void GatewayTest::use_udp() {
  config.tunnels[0].encapsulation.in_udp = true;
  outer_from_peer.protocol = 17;
}

void GatewayTest::start_with(Engine& chosen, size_t lanes) {
  const std::vector<unsigned> cores = allowed_cores();
  for (size_t i = 0; i < lanes; ++i) config.dpdk.cores.push_back(cores[i % cores.size()]);
  ports.resize(config.ports.size());
  for (size_t id = 0; id < ports.size(); ++id) {
    config.ports[id].device = ports[id].emplace(lanes, kRingPackets).device();
    config.ports[id].announces = announces;
  }
  gateway.emplace(config, chosen, clock, lanes * kRingPackets);
}

void GatewayTest::resume_after(uint64_t sent, uint64_t received) {
  const auto name = [](const SaConfig& sa) { return sa_fingerprint(Spi{sa.spi}, sa.key); };
  const TunnelConfig& tunnel = config.tunnels[0];
  StateStore(config.state_dir)
      .save({0, {{name(tunnel.outbound), sent}}, {{name(tunnel.inbound[0]), received}}});
}

void GatewayTest::offer_frame(PortId port, const Data& bytes, size_t queue) {
  rte_mbuf* packet = gateway->pool().allocate(bytes.size());
  ASSERT_NE(packet, nullptr);
  packet->data_off += frame_shift;
  std::copy(bytes.begin(), bytes.end(), frame_of(packet).begin());
  ASSERT_EQ(ports[port]->offer(queue, {&packet, 1}), 1U);
}

void GatewayTest::offer(PortId port, const Data& packet, size_t queue) {
  const Mac& sender = config.ports[port].role == Role::kPlain ? kHostMac : kPeerMac;
  offer_frame(port, frame(gateway->port(port).mac(), sender, ether_type_of(packet), packet), queue);
}

void GatewayTest::step() {
  for (const auto& lane : gateway->lanes()) lane->step(now);
}

void GatewayTest::settle() {
  const Instant deadline = Clock::now() + std::chrono::minutes(1);
  for (bool busy = !gateway->has_stopped(); busy; collect()) {
    ASSERT_LT(Clock::now(), deadline) << "packets are stuck in the gateway";
    busy = false;
    for (const auto& lane : gateway->lanes()) busy |= lane->step(now);
    for (const auto& lane : gateway->lanes()) busy |= lane->has_work_in_flight();
  }
}

void GatewayTest::pass(Duration time) {
  settle();
  for (const Instant end = now + time; now < end; settle()) now += std::chrono::milliseconds(10);
}

void GatewayTest::collect() {
  std::array<rte_mbuf*, kRingPackets> room;
  for (size_t port = 0; port < ports.size(); ++port) {
    for (size_t queue = 0; queue < ports[port]->queues(); ++queue) {
      for (rte_mbuf* packet : ports[port]->collect(queue, room)) {
        Data sent = part(frame_of(packet), 0);
        const bool is_report = sent.size() == 86 && sent[0] == 0x33 && sent[62] == 131;
        (is_report ? listener_reports : sent_[port]).push_back(std::move(sent));
        rte_pktmbuf_free(packet);
      }
    }
  }
}

std::vector<Data> GatewayTest::frames_so_far(PortId port) {
  collect();
  return std::exchange(sent_[port], {});
}

std::vector<Data> GatewayTest::frames_from(PortId port) {
  settle();
  return frames_so_far(port);
}

std::vector<Data> GatewayTest::packets_from(PortId port) {
  const Mac& to = config.ports[port].role == Role::kPlain ? kHostMac : kPeerMac;
  std::vector<Data> packets = frames_from(port);
  for (Data& packet : packets) {
    const Data header = part(packet, 0, kEthernetBytes);
    packet = part(packet, kEthernetBytes);
    EXPECT_EQ(header, frame(to, gateway->port(port).mac(), ether_type_of(packet), {}));
  }
  return packets;
}

std::vector<Data> GatewayTest::await_packets(PortId port, size_t count) {
  const Instant deadline = Clock::now() + std::chrono::minutes(1);
  for (collect(); sent_[port].size() < count && Clock::now() < deadline; collect()) {
    gateway->tick(Clock::now());
    std::this_thread::yield();
  }
  std::vector<Data> packets = std::exchange(sent_[port], {});
  for (Data& packet : packets) packet = part(packet, kEthernetBytes);
  return packets;
}

Data GatewayTest::through(PortId from, const Data& packet) {
  offer(from, packet);
  const std::vector<Data> sent = packets_from(across(from));
  for (const Data& one : sent) EXPECT_LE(one.size(), gateway->port(across(from)).mtu());
  return sent.empty() ? Data() : joined(sent);
}

Drops GatewayTest::drops() {
  settle();
  Drops counts;
  for (const auto& lane : gateway->lanes()) {
    for (const Direction direction : kDirections) {
      for (size_t reason = 0; reason < kDropNames.size(); ++reason) {
        const uint64_t count = lane->stats().dropped[direction][reason].value();
        if (count != 0) counts[std::string(kDropNames[reason])] += count;
      }
    }
  }
  return counts;
}

ReferenceEsp GatewayTest::reference_for(size_t tunnel, PortId port) const {
  const TunnelConfig& chosen = config.tunnels.at(tunnel);
  const SaConfig& sa = port == kPlainPort ? chosen.outbound : chosen.inbound[0];
  return {chosen.suite->name, sa.key, sa.auth_key, sa.spi, chosen.esn};
}

Data GatewayTest::esp_from_peer(const Data& text, uint64_t sequence, size_t tunnel) const {
  return reference_for(tunnel, kCipherPort).seal(text, sequence, {7, sequence});
}

Data GatewayTest::outer_around(const Data& esp) const {
  if (outer_from_peer.protocol != 17) return outer_from_peer.around(esp);
  return outer_from_peer.around_checked(
      udp(peer_port, config.tunnels[0].encapsulation.local_port, esp));
}

Data GatewayTest::from_peer(const Data& inner, uint64_t sequence, size_t tunnel) const {
  const Data text = reference_for(tunnel, kCipherPort).with_trailer(inner, next_header_of(inner));
  return outer_around(esp_from_peer(text, sequence, tunnel));
}

Data GatewayTest::opened_by_peer(const Data& outer, uint32_t sequence_high, size_t tunnel) const {
  ReferenceEsp peer = reference_for(tunnel, kPlainPort);
  const bool is_ipv6 = ether_type_of(outer) == 0x86dd;
  const bool in_udp = outer.at(is_ipv6 ? 6 : 9) == 17;
  const auto text = peer.open(part(outer, (is_ipv6 ? 40 : 20) + (in_udp ? 8 : 0)), sequence_high);
  if (!text) return {};
  Data inner = part(*text, 0, text->size() - 2 - text->at(text->size() - 2));
  EXPECT_EQ(*text, peer.with_trailer(inner, next_header_of(inner)));
  return inner;
}

}  // namespace warpseal::test
