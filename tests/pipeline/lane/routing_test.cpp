// Where a packet leaves: by the SPD and the FIBs, among any number of ports.
#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Routing : public GatewayTest {
 protected:
  void add_link(PortId port, const char* own, const char* neighbour, LinkIndex index = 0) {
    PortConfig& on = config.ports[port];
    const Prefix address = *parse_prefix(own);
    on.links.resize(std::max<size_t>(on.links.size(), index + 1));
    on.links[index].addresses.push_back(address);
    on.routes.push_back({address.network(), std::nullopt, index});
    const Role role = on.links[index].role.value_or(on.role);
    on.neighbours.push_back(
        {*parse_address(neighbour), role == Role::kPlain ? kHostMac : kPeerMac, index});
  }
  PortId add_port(Role role, const char* own, const char* neighbour) {
    config.ports.push_back({"third", role});
    add_link(config.ports.size() - 1, own, neighbour);
    return config.ports.size() - 1;
  }
  void add_default_route(PortId port, const char* via) {
    config.ports[port].routes.push_back({kAllIpv4, parse_address(via)});
  }
  void add_bypass(const char* local, const char* remote) {
    Policy& policy = config.policies.emplace_back();
    policy.action = Action::kBypass;
    policy.local_subnets = {*parse_prefix(local)};
    policy.remote_subnets = {*parse_prefix(remote)};
  }
  // Two spokes, 10.2.0.0/24 and 10.3.0.0/24, whose tunnels cover each other.
  void make_hub() {
    add_tunnel("10.3.0.0/24");
    for (TunnelConfig& tunnel : config.tunnels)
      tunnel.local_subnets = {*parse_prefix("10.0.0.0/8")};
  }

  Ip across_hub{"10.2.0.2", "10.3.0.2"};
};

TEST_P(Routing, ABypassBetweenTwoPlainSubnetsStaysOnThePlainPort) {
  add_link(kPlainPort, "198.51.100.1/24", "198.51.100.9");
  add_link(kPlainPort, "10.20.0.1/24", "10.20.0.9");
  add_default_route(kCipherPort, "192.0.2.2");
  config.tunnels[0].local_subnets = {*parse_prefix("198.51.100.0/24")};
  config.tunnels[0].remote_subnets = {kAllIpv4};
  add_bypass("198.51.100.0/24", "10.20.0.0/24");
  start();
  const Data packet = Ip{"198.51.100.9", "10.20.0.9"}.sized(100);
  for (int i = 0; i < 2; ++i) offer(kPlainPort, packet);
  EXPECT_THAT(packets_from(kCipherPort), IsEmpty());
  EXPECT_THAT(packets_from(kPlainPort), ElementsAre(forwarded(packet), forwarded(packet)));
}

TEST_P(Routing, ABypassCrossesBetweenEqualPrefixesAndNeverReturnsToTheCipherSide) {
  add_default_route(kPlainPort, "10.1.0.2");
  add_default_route(kCipherPort, "192.0.2.2");
  add_bypass("0.0.0.0/0", "0.0.0.0/0");
  start();
  const Data out = Ip{"10.1.0.2", "203.0.113.9"}.sized(100);
  const Data in = Ip{"203.0.113.9", "172.16.0.9"}.sized(100);
  EXPECT_EQ(through(kPlainPort, out), forwarded(out));
  EXPECT_EQ(through(kCipherPort, in), forwarded(in));
  EXPECT_THAT(through(kCipherPort, Ip{"203.0.113.9", "192.0.2.2"}.sized(100)), IsEmpty());
  EXPECT_THAT(packets_from(kCipherPort), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"no_route", 1}}));
}

TEST_P(Routing, ADecryptedPacketLeavesByThePlainPortThatHasItsRoute) {
  const PortId third = add_port(Role::kPlain, "10.1.7.1/24", "10.1.7.2");
  start(2);
  const Data to_third = Ip{"10.2.0.2", "10.1.7.2"}.sized(100);
  offer(kCipherPort, from_peer(to_third, 1));
  offer(kCipherPort, from_peer(inward.sized(100), 2));
  EXPECT_THAT(packets_from(third), ElementsAre(forwarded(to_third)));
  EXPECT_THAT(packets_from(kPlainPort), ElementsAre(forwarded(inward.sized(100))));

  const Data from_third = Ip{"10.1.7.2", "10.2.0.2"}.sized(100);
  offer(third, from_third, 1);
  EXPECT_EQ(opened_by_peer(packets_from(kCipherPort).at(0)), forwarded(from_third));
}

TEST_P(Routing, EspLeavesByTheCipherPortThatReachesItsPeer) {
  const PortId third = add_port(Role::kCipher, "203.0.113.1/24", "203.0.113.2");
  config.ports[third].mtu = 1400;
  TunnelConfig& tunnel = add_tunnel("10.3.0.0/24");
  tunnel.local = *parse_address("203.0.113.1");
  tunnel.remote = *parse_address("203.0.113.2");
  start();
  const Data packet = Ip{"10.1.0.2", "10.3.0.2"}.sized(100);
  offer(kPlainPort, packet);
  EXPECT_EQ(opened_by_peer(packets_from(third).at(0), 0, 1), forwarded(packet));
  EXPECT_THAT(packets_from(kCipherPort), IsEmpty());
  EXPECT_EQ(tunnel_report(1).path_mtu, 1400);
}

TEST_P(Routing, ATunnelLeavesByTheUplinkThatHasItsAddress) {
  const PortId third = add_port(Role::kCipher, "198.51.100.7/24", "198.51.100.1");
  add_default_route(kCipherPort, "192.0.2.2");
  add_default_route(third, "198.51.100.1");
  config.ports[kCipherPort].routes.push_back(
      {*parse_prefix("203.0.113.0/24"), parse_address("192.0.2.2")});
  add_tunnel("10.3.0.0/24").local = *parse_address("198.51.100.7");
  for (TunnelConfig& tunnel : config.tunnels) tunnel.remote = parse_address("203.0.113.5");
  config.tunnels[1].encapsulation.in_udp = true;
  start(2);
  for (const size_t size : {100, 1500}) {  // whole, and in fragments
    const Data packet = Ip{"10.1.0.2", "10.3.0.2"}.sized(size);
    offer(kPlainPort, packet);
    EXPECT_EQ(opened_by_peer(joined(packets_from(third)), 0, 1), forwarded(packet));
    EXPECT_THAT(packets_from(kCipherPort), IsEmpty());
    EXPECT_EQ(opened_by_peer(through(kPlainPort, outward.sized(size))),
              forwarded(outward.sized(size)));
    EXPECT_THAT(packets_from(third), IsEmpty());
  }
  pass(config.tunnels[1].encapsulation.keepalive + std::chrono::seconds(2));
  EXPECT_THAT(packets_from(third), ElementsAre(testing::SizeIs(29)));
  EXPECT_THAT(packets_from(kCipherPort), IsEmpty());
}

TEST_P(Routing, AnUplinksLearntRouteBeatsBetterOnesOfAnotherUplink) {
  const PortId third = add_port(Role::kCipher, "198.51.100.7/24", "198.51.100.1");
  config.tunnels[0].local = *parse_address("198.51.100.7");
  config.tunnels[0].remote = parse_address("203.0.113.5");
  start();
  const auto learn = [&](const char* to, uint32_t metric, const char* via, InterfaceId link) {
    const Paths paths{.list = {{.router = {*parse_address(via), link}}}};
    gateway->rib()
        .table(VrfId::kCipher)
        .put(*parse_prefix(to), {metric, RouteSource::kLinux}, std::make_shared<PathList>(paths));
    gateway->tick(now);
    offer(kPlainPort, outward.sized(100));
  };
  learn("0.0.0.0/0", 100, "192.0.2.2", kCipherPort);
  EXPECT_THAT(packets_from(kCipherPort), testing::SizeIs(1));
  learn("0.0.0.0/0", 200, "198.51.100.1", third);
  learn("203.0.113.0/24", 100, "192.0.2.2", kCipherPort);
  EXPECT_THAT(packets_from(third), testing::SizeIs(2));
  EXPECT_THAT(packets_from(kCipherPort), IsEmpty());
}

TEST_P(Routing, TheHostPortOfOnePortServesOnlyItsCipherSide) {
  config.ports.pop_back();
  config.ports[0].role = Role::kCipher;
  config.ports[0].host_interface = "ws-trunk";
  config.ports[0].links[0].role = Role::kPlain;
  config.ports[0].links.push_back({.vlan = {0, 20}, .addresses = {}});
  add_link(0, "192.0.2.1/24", "192.0.2.2", 1);
  start();
  const HostQueues& host = *gateway->host_queues(0);
  const auto vrrp = [](const char* from) {
    return Ip{from, "224.0.0.18", 112, 255}.around(Data(26));
  };
  constexpr Mac kGroup{1, 0, 0x5e, 0, 0, 18};
  offer_frame(0, frame(kGroup, kHostMac, 0x0800, vrrp("10.1.0.2")));
  offer_frame(0, frame(kGroup, kPeerMac, 0x8100, hex("00140800") + vrrp("192.0.2.2")));
  settle();
  rte_mbuf* heard = host.to_host.take();
  ASSERT_NE(heard, nullptr);
  EXPECT_EQ(part(frame_of(heard), kEthernetBytes), vrrp("192.0.2.2"));
  rte_pktmbuf_free(heard);
  EXPECT_EQ(host.to_host.take(), nullptr);

  for (const char* from : {"10.1.0.1", "192.0.2.1"}) {
    const Data bytes = frame(kGroup, kHostMac, 0x0800, vrrp(from));
    rte_mbuf* packet = gateway->pool().allocate(bytes.size());
    std::ranges::copy(bytes, frame_of(packet).begin());
    ASSERT_TRUE(host.from_host.put(packet));
  }
  pass(std::chrono::milliseconds(20));
  EXPECT_THAT(frames_from(0), ElementsAre(frame(kGroup, gateway->port(0).mac(), 0x8100,
                                                hex("00140800") + vrrp("192.0.2.1"))));
  EXPECT_EQ(drops().size(), 2U);
}

TEST_P(Routing, BetweenAPortsVlansTheLongestPrefixWinsAndThenTheTunnelsAddress) {
  PortConfig& port = config.ports[kCipherPort];
  port.links.push_back({.vlan = {0, 20}, .addresses = {}});
  add_link(kCipherPort, "198.51.100.7/24", "198.51.100.1", 1);
  add_default_route(kCipherPort, "192.0.2.2");
  port.routes.push_back({kAllIpv4, parse_address("198.51.100.1"), 1});
  add_tunnel("10.3.0.0/24").remote = parse_address("203.0.113.5");
  for (TunnelConfig& tunnel : config.tunnels) tunnel.local = *parse_address("198.51.100.7");
  start();
  offer(kPlainPort, Ip{"10.1.0.2", "10.3.0.2"}.sized(100));
  EXPECT_EQ(part(frames_from(kCipherPort).at(0), 12, 4), hex("81000014"));
  EXPECT_EQ(opened_by_peer(through(kPlainPort, outward.sized(100))), forwarded(outward.sized(100)));
}

// Both SAs get more than their lanes take in a step, so that the others help.
TEST_P(Routing, OnePortCarriesBothDirectionsInOrderOnSeveralLanes) {
  config.ports.pop_back();
  config.ports[0].role = Role::kCipher;
  config.ports[0].links[0].role = Role::kPlain;
  config.ports[0].links[0].vlan = {0, 10};
  config.ports[0].links.push_back({.vlan = {0, 20}, .addresses = {}});
  add_link(0, "192.0.2.1/24", "192.0.2.2", 1);
  config.scheduler.batch_packets = 64;
  start(3);
  pass(std::chrono::milliseconds(10));
  const auto offer_on = [&](const char* tag, const Data& packet, size_t queue) {
    offer_frame(0, frame(gateway->port(0).mac(), kHostMac, 0x8100, hex(tag) + packet), queue);
  };
  constexpr uint64_t kCount = 1200;
  for (uint64_t i = 1; i <= kCount; ++i) {
    offer_on("000a0800", outward.sized(100 + i % 3, i), i % 3);
    offer_on("00140800", from_peer(inward.sized(100, i), i), 1);
  }
  offer_on("00140800", outward.sized(100), 1);
  offer_on("00148100000a0800", outward.sized(100), 1);
  offer_on("001e0800", outward.sized(100), 1);

  uint64_t decrypted = 0;
  uint64_t encrypted = 0;
  std::array<uint64_t, 3> next_of_flow{3, 1, 2};
  for (const Data& sent : frames_from(0)) {
    const Data packet = part(sent, 18);
    if (sent.at(15) == 10) {
      ASSERT_EQ(packet, forwarded(inward.sized(100, ++decrypted)));
      continue;
    }
    ASSERT_EQ(sequence_of(packet), ++encrypted);
    const Data inner = opened_by_peer(packet);
    uint64_t& next = next_of_flow.at(inner.size() - 100);
    ASSERT_EQ(inner, forwarded(outward.sized(inner.size(), next)));
    next += 3;
  }
  EXPECT_EQ(decrypted, kCount);
  EXPECT_EQ(encrypted, kCount);
  EXPECT_EQ(drops(), (Drops{{"no_tunnel", 1}, {"unknown_vlan", 2}}));
}

TEST_P(Routing, OnOnePortAFramesTagDecidesWhetherItIsTrusted) {
  config.ports.pop_back();
  config.ports[0].links.push_back({.vlan = {0, 20}, .addresses = {}, .role = Role::kCipher});
  add_link(0, "192.0.2.1/24", "192.0.2.2", 1);
  start();
  const Mac own = gateway->port(0).mac();
  const auto tagged = [](const Mac& to, const Mac& from, const Data& packet) {
    return frame(to, from, 0x8100, hex("00140800") + packet);
  };
  offer(0, outward.sized(100));
  const Data sent = frames_from(0).at(0);
  EXPECT_EQ(sent, tagged(kPeerMac, own, part(sent, 18)));
  EXPECT_EQ(opened_by_peer(part(sent, 18)), forwarded(outward.sized(100)));

  offer_frame(0, tagged(own, kPeerMac, outward.sized(100)));
  offer(0, from_peer(inward.sized(100), 1));
  offer_frame(0, tagged(own, kPeerMac, from_peer(inward.sized(101), 2)));
  EXPECT_THAT(packets_from(0), ElementsAre(forwarded(inward.sized(101))));
  EXPECT_EQ(drops(), (Drops{{"no_tunnel", 2}}));
}

TEST_P(Routing, AHubPassesSpokeToSpokeInOrderAndAsOneHop) {
  make_hub();
  start(2);
  constexpr uint64_t kCount = 3000;
  for (uint64_t i = 1; i <= kCount; ++i) offer(kCipherPort, from_peer(across_hub.sized(100, i), i));
  const std::vector<Data> sent = packets_from(kCipherPort);
  ASSERT_EQ(sent.size(), kCount);
  for (uint64_t i = 1; i <= kCount; ++i) {
    ASSERT_EQ(opened_by_peer(sent[i - 1], 0, 1), forwarded(across_hub.sized(100, i)));
  }
  EXPECT_THAT(packets_from(kPlainPort), IsEmpty());
  EXPECT_EQ(tunnel_report(0).traffic.inbound.packets, kCount);
  EXPECT_EQ(tunnel_report(1).traffic.outbound.packets, kCount);
}

TEST_P(Routing, SpokeTrafficForALaneThatIsBehindDoesNotStopThePlainPort) {
  add_tunnel("10.4.0.0/24");
  make_hub();
  start(2);
  // Lane 1 decrypts. Lane 0 would number the packets, but stands still.
  Lane& lane = *gateway->lanes()[1];
  const Instant deadline = Clock::now() + std::chrono::minutes(2);
  for (uint64_t i = 1; i <= 12000; ++i) {
    offer(kCipherPort, from_peer(across_hub.sized(100), i));
    while (i % 4000 == 0 && tunnel_report(0).traffic.inbound.packets < i && Clock::now() < deadline)
      lane.step(now);
  }
  for (int i = 0; i < 100; ++i) lane.step(now);
  ASSERT_EQ(lane.stats().ports[kCipherPort].received.value(), 12000U);
  offer(kPlainPort, outward.sized(100), 1);
  for (int i = 0; i < 10; ++i) lane.step(now);
  EXPECT_EQ(lane.stats().ports[kPlainPort].received.value(), 1U);
  const size_t sent = packets_from(kCipherPort).size();
  EXPECT_EQ(drops(), (Drops{{"lane_full", 12001 - sent}}));
}

TEST_P(Routing, ABypassThatFillsThePlainPortGivesWayToDecryptedPackets) {
  add_link(kPlainPort, "10.20.0.1/24", "10.20.0.9");
  add_bypass("10.1.0.0/24", "10.20.0.0/24");
  start();
  // Nobody empties the plain port meanwhile.
  for (int i = 0; i < 6000; ++i) {
    offer(kPlainPort, Ip{"10.1.0.2", "10.20.0.9"}.sized(100));
    if (i % 50 == 49) step();
  }
  offer(kCipherPort, from_peer(inward.sized(100), 1));
  for (int i = 0; i < 10; ++i) step();
  EXPECT_EQ(gateway->lanes()[0]->stats().ports[kCipherPort].received.value(), 1U);
  const std::vector<Data> sent = packets_from(kPlainPort);
  EXPECT_EQ(sent.back(), forwarded(inward.sized(100)));
  EXPECT_EQ(drops(), (Drops{{"transmit_full", 6001 - sent.size()}}));
}

TEST_P(Routing, AHubSendsItsErrorsBackThroughTheFirstTunnel) {
  make_hub();
  start();
  across_hub.ttl = 1;
  offer(kCipherPort, from_peer(across_hub.sized(100), 1));
  const Data error = opened_by_peer(packets_from(kCipherPort).at(0));
  EXPECT_EQ(part(error, 12, 9), address("10.1.0.1") + address("10.2.0.2") + Data{11});
  EXPECT_EQ(drops(), (Drops{{"ttl_expired", 1}}));
}

TEST_P(Routing, ADecryptedPacketNeverLeavesTheCipherPortInTheClearOrByItsOwnTunnel) {
  make_hub();
  add_default_route(kCipherPort, "192.0.2.2");
  add_bypass("10.2.0.0/24", "10.4.0.0/24");
  start();
  uint64_t sequence = 0;
  for (const char* to : {"10.4.0.2", "10.2.0.9", "10.5.0.2"}) {
    offer(kCipherPort, from_peer(Ip{"10.2.0.2", to}.sized(100), ++sequence));
  }
  EXPECT_THAT(packets_from(kCipherPort), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"no_route", 3}}));
}

TEST_P(Routing, APlainRouteComesBeforeAnotherTunnel) {
  make_hub();
  add_default_route(kPlainPort, "10.1.0.2");
  start();
  const Data packet = across_hub.sized(100);
  EXPECT_EQ(through(kCipherPort, from_peer(packet, 1)), forwarded(packet));
}

TEST_P(Routing, MoreFlowsThanTheCacheHoldsAllGetTheirAnswer) {
  config.tunnels[0].remote_subnets = {*parse_prefix("10.128.0.0/9")};
  start();
  Data packet;
  for (uint32_t host = 0; host < limits::kCachedFlows + 4096;) {
    for (int i = 0; i < 2048; ++i) {
      packet = Ip{"10.1.0.2", to_string(Address(Ipv4{0x0a800000 + host++}))}.sized(48);
      offer(kPlainPort, packet);
    }
    const std::vector<Data> sent = frames_from(kCipherPort);
    ASSERT_EQ(sent.size(), 2048U);
    ASSERT_EQ(opened_by_peer(part(sent.back(), kEthernetBytes)), forwarded(packet));
  }
}

WARPSEAL_ON_EACH_ENGINE(Routing);

}  // namespace
}  // namespace warpseal::test
