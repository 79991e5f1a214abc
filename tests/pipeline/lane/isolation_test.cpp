// One user of a shared queue, table or rate must not shut out the others.
#include "tests/support/negotiated_fixture.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Key;
using testing::SizeIs;

class Isolation : public GatewayTest {
 protected:
  Lane& lane(size_t index) { return *gateway->lanes()[index]; }
  static Data to_tunnel(size_t tunnel, uint64_t number = 0) {
    return Ip{"10.1.0.2", fmt::format("10.{}.0.2", 2 + tunnel)}.sized(60, number);
  }
  std::vector<Data> to_linux(PortId port) {
    std::vector<Data> packets;
    while (rte_mbuf* packet = gateway->host_queues(port)->to_host.take()) {
      packets.push_back(part(frame_of(packet), kEthernetBytes));
      rte_pktmbuf_free(packet);
    }
    return packets;
  }
  void ask_for_gateway(PortId port, size_t queue = 0) {
    const bool is_plain = port == kPlainPort;
    const Data request = arp(1, kHostMac, is_plain ? "10.1.0.2" : "192.0.2.2", {},
                             is_plain ? "10.1.0.1" : "192.0.2.1");
    offer_frame(port, frame(kBroadcastMac, kHostMac, 0x0806, request), queue);
  }
  // As a wire does, it loses what the port's queue cannot take.
  void arrive(const Data& packet, size_t queue) {
    const Data bytes = frame(gateway->port(kPlainPort).mac(), kHostMac, 0x0800, packet);
    rte_mbuf* buffer = gateway->pool().allocate(bytes.size());
    ASSERT_NE(buffer, nullptr);
    std::ranges::copy(bytes, frame_of(buffer).begin());
    if (ports[kPlainPort]->offer(queue, {&buffer, 1}) == 0) rte_pktmbuf_free(buffer);
  }
  void count_by_tunnel(const std::vector<Data>& frames) {
    for (const Data& sent : frames) ++by_tunnel[load_be32(&sent[34]) - 0x1000];
  }

  const Data bfd = Ip{"10.1.0.2", "10.1.0.1", 17, 255}.around_checked(udp(49152, 3784, Data(24)));
  const Data vrrp = Ip{"10.1.0.2", "10.1.0.1", 112, 255}.sized(40);
  // No other lane helps with these.
  const Data syn = Ip{"10.1.0.2", "10.2.0.2", 6}.around_checked(tcp(9, 80, 2));
  std::map<size_t, size_t> by_tunnel;
};

// Tunnels 0 and 3 are on lane 0, which is slow. Lanes 1 and 2 receive all the packets.
TEST_P(Isolation, ATunnelOfferedTwiceItsCapacityCostsTheOthersNothing) {
  for (const char* subnet : {"10.3.0.0/24", "10.4.0.0/24", "10.5.0.0/24"}) add_tunnel(subnet);
  config.ports[kPlainPort].host_interface = "plain";
  start(3);
  constexpr size_t kRounds = 200;
  const Data heavy = syn;
  size_t punted = 0;
  for (size_t round = 0; round < kRounds; ++round, now += 1ms) {
    for (size_t i = 0; i < 2 * limits::kBurst; ++i) arrive(heavy, 1);
    for (const Data& light : {to_tunnel(1), to_tunnel(3), bfd, vrrp}) arrive(light, 1);
    arrive(to_tunnel(3), 2);
    for (int i = 0; i < 4; ++i) {
      lane(1).step(now);
      lane(2).step(now);
    }
    lane(0).step(now);
    count_by_tunnel(frames_so_far(kCipherPort));
    punted += to_linux(kPlainPort).size();
  }
  EXPECT_EQ(punted, 2 * kRounds);
  ask_for_gateway(kPlainPort, 1);
  for (int i = 0; i < 4; ++i) lane(1).step(now);
  EXPECT_THAT(frames_so_far(kPlainPort), SizeIs(1));
  count_by_tunnel(frames_from(kCipherPort));
  EXPECT_EQ(by_tunnel[1], kRounds);
  EXPECT_EQ(by_tunnel[3], 2 * kRounds);
  EXPECT_GT(by_tunnel[0], kRounds * limits::kBurst / 2);
  EXPECT_EQ(drops(), (Drops{{"lane_full", kRounds * 2 * limits::kBurst - by_tunnel[0]}}));
}

TEST_P(Isolation, ATunnelThatOverloadsItsHelperTooCostsTheOthersNothing) {
  for (const char* subnet : {"10.3.0.0/24", "10.4.0.0/24"}) add_tunnel(subnet);
  config.scheduler.batch_packets = limits::kBurst;
  start(2);
  constexpr size_t kRounds = 300;
  const Data heavy = to_tunnel(0);
  // Lane 1 has time to receive all, but to encrypt only a part.
  for (size_t round = 0; round < kRounds; ++round, now += 100us) {
    for (size_t i = 0; i < 3 * limits::kBurst - 21; ++i) arrive(heavy, 1);
    arrive(to_tunnel(1), 1);
    for (int i = 0; i < 20; ++i) arrive(to_tunnel(2), 1);  // a train, as from TCP
    for (int i = 0; i < 3; ++i) lane(1).step(now);
    lane(0).step(now);
    count_by_tunnel(frames_so_far(kCipherPort));
  }
  count_by_tunnel(frames_from(kCipherPort));
  EXPECT_EQ(by_tunnel[1], kRounds);
  EXPECT_EQ(by_tunnel[2], 20 * kRounds);
  EXPECT_GT(lane(1).activity().shared.outbound.value(), kRounds * limits::kBurst / 2);
  EXPECT_EQ(drops(), (Drops{{"lane_full", kRounds * (3 * limits::kBurst - 21) - by_tunnel[0]}}));
}

TEST_P(Isolation, TwoLanesThatOverloadAThirdBothGetTheirLightTunnelThrough) {
  for (const char* subnet : {"10.3.0.0/24", "10.4.0.0/24", "10.5.0.0/24"}) add_tunnel(subnet);
  start(3);
  constexpr size_t kRounds = 400;
  const Data heavy = syn;
  for (size_t round = 0; round < kRounds; ++round, now += 1ms) {
    for (const size_t queue : {1, 2}) {
      for (size_t i = 0; i < 2 * limits::kBurst; ++i) arrive(heavy, queue);
      for (int i = 0; i < 3; ++i) arrive(to_tunnel(3), queue);
    }
    for (int i = 0; i < 8; ++i) lane(1 + i % 2).step(now);
    lane(0).step(now);
    count_by_tunnel(frames_so_far(kCipherPort));
  }
  count_by_tunnel(frames_from(kCipherPort));
  EXPECT_EQ(by_tunnel[3], 6 * kRounds);
  EXPECT_THAT(drops(), ElementsAre(Key("lane_full")));
}

TEST_P(Isolation, APortThatTakesNothingStopsNoOtherPortAndNoControlTraffic) {
  PortConfig& third = config.ports.emplace_back(PortConfig{"third", Role::kCipher});
  third.links = {{.vlan = {}, .addresses = {*parse_prefix("203.0.113.1/24")}}};
  third.routes = {{*parse_prefix("203.0.113.0/24"), std::nullopt}};
  third.neighbours = {{*parse_address("203.0.113.2"), kPeerMac}};
  TunnelConfig& other = add_tunnel("10.3.0.0/24");
  other.local = *parse_address("203.0.113.1");
  other.remote = *parse_address("203.0.113.2");
  config.ports[kPlainPort].host_interface = "plain";
  start();
  constexpr size_t kRounds = 150;
  const Data heavy = to_tunnel(0);
  for (size_t round = 0; round < kRounds; ++round, now += 100us) {
    for (int i = 0; i < 60; ++i) arrive(heavy, 0);
    for (const Data& light : {to_tunnel(1), bfd}) arrive(light, 0);
    for (int i = 0; i < 4; ++i) step();
  }
  EXPECT_EQ(lane(0).stats().ports[2].sent.value(), kRounds);
  EXPECT_THAT(to_linux(kPlainPort), SizeIs(kRounds));
  EXPECT_LE(gateway->pool().in_use(), 4095 + 2048 + kRounds);
  EXPECT_THAT(drops(), ElementsAre(Key("transmit_full")));
}

TEST_P(Isolation, ControlTrafficOvertakesAPortsBacklog) {
  config.ports[kCipherPort].host_interface = "cipher";
  start();
  const Data heavy = to_tunnel(0);
  for (int i = 0; i < 7000; ++i) {
    arrive(heavy, 0);
    if (i % 50 == 0) step();
  }
  for (int i = 0; i < 10; ++i) step();
  ask_for_gateway(kCipherPort);
  for (int i = 0; i < 4; ++i) step();
  const Data said = Ip{"192.0.2.1", "192.0.2.2", 112, 255}.sized(40);
  for (const Data& packet : {Ip{"192.0.2.1", "192.0.2.77", 112, 255}.sized(40), said}) {
    const Data bytes = frame({}, {}, 0x0800, packet);
    rte_mbuf* buffer = gateway->pool().allocate(bytes.size());
    std::ranges::copy(bytes, frame_of(buffer).begin());
    ASSERT_TRUE(gateway->host_queues(kCipherPort)->from_host.put(buffer));
  }
  now += 2ms;
  step();
  ASSERT_THAT(frames_so_far(kCipherPort), SizeIs(4095));
  const std::vector<Data> rest = frames_from(kCipherPort);
  EXPECT_EQ(load_be16(&rest.at(0)[12]), 0x0806);
  EXPECT_EQ(load_be16(&rest.at(1)[12]), 0x0806);  // for the neighbour that is not known
  EXPECT_EQ(part(rest.at(2), kEthernetBytes), said);
  for (size_t i = 3; i < rest.size(); ++i) {
    ASSERT_EQ(sequence_of(part(rest[i], kEthernetBytes)), 4093 + i);
  }
}

TEST_P(Isolation, StrangersFragmentsDoNotPushOutAPeers) {
  start();
  const auto halves =
      in_fragments(outer_from_peer, part(from_peer(inward.sized(1000), 1), 20), {0, 512});
  offer(kCipherPort, halves[0]);
  for (uint16_t id = 0; id < 3000; ++id) {
    offer(kCipherPort, Ip{"198.51.100.9", "192.0.2.1", 50, 64, 0, id, 0x2000}.around(Data(64)));
  }
  EXPECT_EQ(through(kCipherPort, halves[1]), forwarded(inward.sized(1000)));
}

TEST_P(Isolation, OthersFragmentsDoNotMakeTheGatewayForgetADatagramsPorts) {
  Policy& policy = config.policies.emplace_back();
  policy.action = Action::kProtect;
  policy.protocol = 17;
  policy.remote_ports = {{53, 53}};
  policy.local_subnets = config.tunnels[0].local_subnets;
  policy.remote_subnets = config.tunnels[0].remote_subnets;
  start();
  const auto halves = in_fragments(outward, udp(9, 53, Data(1000)), {0, 512});
  EXPECT_EQ(opened_by_peer(through(kPlainPort, halves[0])), forwarded(halves[0]));
  for (uint16_t id = 0; id < 20'000; ++id) {
    const Data start = udp(9, 9, Data(8));
    const std::string stranger = fmt::format("198.51.100.{}", id % 250);
    offer(kCipherPort, Ip{stranger, "10.1.0.9", 17, 64, 0, id, 0x2000}.around(start));
    offer(kPlainPort, Ip{"10.1.0.66", "10.2.0.2", 17, 64, 0, id, 0x2000}.around(start));
    if (id % 1000 == 0) settle();
  }
  settle();
  offer(kPlainPort, halves[1]);
  EXPECT_THAT(packets_from(kCipherPort), SizeIs(1));
}

TEST_P(Isolation, OneHostsErrorsLeaveSomeForOthersAndForPathMtuDiscovery) {
  start();
  for (int i = 0; i < 500; ++i) offer(kPlainPort, Ip{"10.1.0.2", "10.2.0.2", 17, 1}.sized(60));
  EXPECT_THAT(packets_from(kPlainPort), SizeIs(50));
  offer(kPlainPort, Ip{"10.1.0.3", "10.2.0.2", 17, 1}.sized(60));
  EXPECT_THAT(packets_from(kPlainPort), SizeIs(1));
  offer(kPlainPort, Ip{"10.1.0.2", "10.2.0.2", 17, 64, 0, 0, 0x4000}.sized(1500));
  EXPECT_EQ(part(packets_from(kPlainPort).at(0), 20, 2), hex("0304"));
}

TEST_P(Isolation, AStrangersBfdDoesNotUseUpTheRoutersRate) {
  config.ports[kPlainPort].host_interface = "plain";
  start();
  const Data flood = Ip{"10.1.0.66", "10.1.0.1"}.around_checked(udp(49152, 3784, Data(24)));
  for (int round = 0; round < 20; ++round, now += 10ms) {
    for (int i = 0; i < 300; ++i) offer(kPlainPort, flood);
    offer(kPlainPort, bfd);
    settle();
    const std::vector<Data> punted = to_linux(kPlainPort);
    EXPECT_LE(punted.size(), 140U);
    ASSERT_EQ(punted.back(), bfd);
  }
}

TEST_P(Isolation, AnArpStormDoesNotKeepAMovedRouterFromTheOtherLanes) {
  config.ports[kCipherPort].neighbours.clear();
  start(2);
  const auto announce = [&](const Mac& mac, const char* own, const char* target) {
    offer_frame(kCipherPort, frame(kBroadcastMac, mac, 0x0806, arp(1, mac, own, {}, target)));
  };
  announce(kPeerMac, "192.0.2.2", "192.0.2.1");
  for (int i = 0; i < 1000; ++i) announce({2, 6, 6, 6, 6, 6}, "192.0.2.66", "192.0.2.67");
  announce(kHostMac, "192.0.2.2", "192.0.2.2");
  frames_from(kCipherPort);
  offer(kPlainPort, outward.sized(60));
  EXPECT_EQ(part(frames_from(kCipherPort).at(0), 0, 6), part(kHostMac, 0));
}

INSTANTIATE_TEST_SUITE_P(Engines, Isolation, testing::Values("cpu"), EngineTest::name);

class Acquires : public NegotiatedTest {};

TEST_P(Acquires, ManyTunnelsThatAreDownDoNotSilenceAnother) {
  constexpr size_t kBusy = 3000;
  constexpr size_t kQuiet = 20;
  const auto host = [](size_t i) { return fmt::format("10.{}.{}.2", 10 + i / 250, i % 250); };
  for (size_t i = 0; i < kBusy + kQuiet; ++i) negotiate(add_tunnel(host(i)));
  start();
  const auto ask_for = [&](size_t first, size_t count) {
    for (size_t i = first; i < first + count; ++i)
      offer(kPlainPort, Ip{"10.1.0.2", host(i)}.sized(60));
    return events<Acquire>().size();
  };
  for (size_t first = 0; first < kBusy; first += 300) ask_for(first, 300);
  EXPECT_EQ(ask_for(kBusy, kQuiet), kQuiet);
  now += 200ms;
  EXPECT_EQ(ask_for(0, kBusy + kQuiet), 0U);
}

INSTANTIATE_TEST_SUITE_P(Engines, Acquires, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
