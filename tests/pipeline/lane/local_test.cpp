// The gateway as a host on its links.
#include "common/refusal.h"
#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

class Local : public GatewayTest {
 protected:
  static Data probe(const Ip& ip) { return ip.around_checked(udp(40000, 33434, Data(12))); }
  static Data error_about(const Ip& ip, const Data& packet, uint8_t type, uint8_t code,
                          uint32_t detail = 0) {
    const uint8_t protocol = ip.is_ipv6() ? 58 : 1;
    return Ip{ip.destination, ip.source, protocol, 64, 0xc0}.around_checked(
        icmp_message(type, code, detail, packet));
  }
  std::vector<Data> answers_to(PortId port, const Data& packet) {
    offer(port, packet);
    return packets_from(port);
  }
  void use_host_addresses() {
    PortConfig& cipher = config.ports[kCipherPort];
    cipher.links[0].addresses = {*parse_prefix("192.0.2.1/32"), *parse_prefix("2001:db8::1/128")};
    cipher.routes.clear();
    cipher.neighbours.clear();
  }
  void expect_esp_by_way_of(const char* router) {
    const Mac& own = gateway->port(kCipherPort).mac();
    offer(kPlainPort, outward.sized(60));
    EXPECT_EQ(part(frames_from(kCipherPort).at(0), 0, 42),
              frame(kBroadcastMac, own, 0x0806, arp(1, own, "192.0.2.1", {}, router)));
    offer_frame(kCipherPort,
                frame(own, kPeerMac, 0x0806, arp(2, kPeerMac, router, own, "192.0.2.1")));
    EXPECT_EQ(opened_by_peer(packets_from(kCipherPort).at(0)), forwarded(outward.sized(60)));
  }
};

TEST_P(Local, AClosedPortIsReportedFromTheAddressThatWasProbed) {
  add_ipv6();
  config.ports[kPlainPort].links[0].addresses.push_back(*parse_prefix("10.1.0.100/24"));
  start();
  for (const auto& [port, ip] : {std::pair(kPlainPort, Ip{"10.1.0.2", "10.1.0.100"}),
                                 {kCipherPort, Ip{"192.0.2.2", "192.0.2.1"}},
                                 {kCipherPort, Ip{"2001:db8::2", "2001:db8::1"}}}) {
    EXPECT_THAT(
        answers_to(port, probe(ip)),
        ElementsAre(error_about(ip, probe(ip), ip.is_ipv6() ? 1 : 3, ip.is_ipv6() ? 4 : 3)));
  }
  const Ip far{"10.2.0.2", "10.1.0.1"};
  EXPECT_EQ(opened_by_peer(answers_to(kCipherPort, from_peer(probe(far), 1)).at(0)),
            forwarded(error_about(far, probe(far), 3, 3)));
  for (int i = 0; i < 500; ++i) offer(kPlainPort, probe({"10.1.0.2", "10.1.0.1"}));
  EXPECT_EQ(packets_from(kPlainPort).size(), 49U);
}

TEST_P(Local, AnUnknownProtocolIsReported) {
  add_ipv6();
  start();
  const Ip gre{"192.0.2.2", "192.0.2.1", 47};
  EXPECT_THAT(answers_to(kCipherPort, gre.sized(60)),
              ElementsAre(error_about(gre, gre.sized(60), 3, 2)));
  const Ip gre6{"2001:db8::2", "2001:db8::1", 47};
  EXPECT_THAT(answers_to(kCipherPort, gre6.sized(60)),
              ElementsAre(error_about(gre6, gre6.sized(60), 4, 1, 6)));
}

TEST_P(Local, NoErrorAnswersAnOpenPortADamagedPacketOrTheOtherRole) {
  use_udp();
  config.ports[kPlainPort].host_interface = "plain";
  config.policies.emplace_back().action = Action::kBypass;
  start();
  Data damaged = probe({"10.1.0.2", "10.1.0.1"});
  damaged.back() ^= 1;
  offer(kPlainPort, damaged);
  offer(kPlainPort, Ip{"10.1.0.2", "10.1.0.1"}.around_checked(udp(49152, 3784, Data(24))));
  offer(kPlainPort, probe({"10.1.0.2", "192.0.2.1"}));
  offer(kCipherPort, probe({"192.0.2.2", "10.1.0.1"}));
  offer(kCipherPort, outer_around(Data(40)));  // IKE
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
  EXPECT_THAT(frames_from(kCipherPort), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"unsupported_protocol", 4}}));
}

TEST_P(Local, AHostAddressReachesItsRouter) {
  use_host_addresses();
  config.ports[kCipherPort].routes = {{kAllIpv4, parse_address("172.31.1.1")}};
  start(2);
  expect_esp_by_way_of("172.31.1.1");
}

TEST_P(Local, AnIpv6HostAddressReachesItsRouter) {
  use_host_addresses();
  use_outer_ipv6();
  config.ports[kCipherPort].routes = {{kAllIpv6, parse_address("2001:db8:ff::1")}};
  start();
  offer(kPlainPort, outward.sized(60));
  const Data asked = frames_from(kCipherPort).at(0);
  EXPECT_EQ(part(asked, 22, 16) + part(asked, 62, 16),
            address("2001:db8::1") + address("2001:db8:ff::1"));
  offer(kCipherPort,
        Ip{"2001:db8:ff::1", "2001:db8::1", 58, 255}.around_checked(icmp_message(
            136, 0, 0xe0000000, address("2001:db8:ff::1") + hex("0201") + part(kPeerMac, 0))));
  EXPECT_EQ(opened_by_peer(packets_from(kCipherPort).at(0)), forwarded(outward.sized(60)));
}

TEST_P(Local, ARouterOutsideTheSubnetsCanBeAddedOnlyBesideAHostAddress) {
  use_host_addresses();
  start();
  const auto add_route = [](Network& network) {
    network.add_route(kAllIpv4, *parse_address("172.31.1.1"), std::nullopt);
  };
  EXPECT_THROW(gateway->change_network(kPlainPort, add_route), Refusal);
  gateway->change_network(kCipherPort, add_route);
  expect_esp_by_way_of("172.31.1.1");
}

TEST_P(Local, OtherVlansBroadcastsAreNoSignOfAMistake) {
  config.ports[kPlainPort].links[0].vlan = {0, 100};
  start();
  const auto ask_for = [&](const char* target) {
    offer_frame(kPlainPort,
                frame(kBroadcastMac, kHostMac, 0x0806, arp(1, kHostMac, "10.1.0.2", {}, target)));
  };
  offer_frame(kPlainPort, frame({1, 0x80, 0xc2, 0, 0, 0x0e}, kHostMac, 0x88cc, Data(46)));
  ask_for("10.1.0.7");
  EXPECT_EQ(drops(), (Drops{{"not_for_us", 2}}));
  ask_for("10.1.0.1");
  EXPECT_EQ(drops(), (Drops{{"not_for_us", 2}, {"unknown_vlan", 1}}));
}

TEST_P(Local, LinuxsChatterOnAHostPortHasItsOwnReason) {
  config.ports[kPlainPort].host_interface = "plain";
  start();
  const auto from_linux = [&](uint16_t type, const Data& payload) {
    const Data bytes = frame(kBroadcastMac, kHostMac, type, payload);
    rte_mbuf* buffer = gateway->pool().allocate(bytes.size());
    std::ranges::copy(bytes, frame_of(buffer).begin());
    ASSERT_TRUE(gateway->host_queues(kPlainPort)->from_host.put(buffer));
    pass(10ms);
  };
  from_linux(0x0806, arp(1, kHostMac, "10.1.0.1", {}, "10.1.0.1"));
  from_linux(0x86dd, Ip{"fe80::1", "ff02::2", 58, 255}.around_checked(icmp_message(133, 0, 0, {})));
  from_linux(0x0800, Ip{"10.1.0.1", "224.0.0.251"}.around_checked(udp(5353, 5353, Data(12))));
  EXPECT_EQ(drops(), (Drops{{"host_chatter", 3}}));
  from_linux(0x0800, Ip{"10.1.0.9", "224.0.0.18", 112, 255}.sized(40));
  from_linux(0x0800, probe({"10.1.0.1", "10.1.0.2"}));
  EXPECT_EQ(drops(), (Drops{{"host_chatter", 3}, {"host_refused", 2}}));
}

// RFC 4301 section 6.2.
TEST_P(Local, AnErrorComesThroughTheTunnelOfThePacketThatItQuotes) {
  config.tunnels[0].remote_subnets = {*parse_prefix("203.0.113.0/24")};
  add_tunnel("0.0.0.0/0");
  start();
  const auto too_big = [](const char* to) {
    return Ip{"172.31.9.1", "10.1.0.2", 1}.around_checked(
        icmp_message(3, 4, 1300, part(Ip{"10.1.0.2", to}.sized(1400), 0, 28)));
  };
  EXPECT_EQ(through(kCipherPort, from_peer(too_big("203.0.113.9"), 1)),
            forwarded(too_big("203.0.113.9")));
  EXPECT_THAT(through(kCipherPort, from_peer(too_big("198.51.100.9"), 2)), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"selector_mismatch", 1}}));
}

INSTANTIATE_TEST_SUITE_P(Engines, Local, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
