// ARP, ping and routing.
#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr uint16_t kArp = 0x0806;

class Link : public GatewayTest {
 protected:
  const Mac& own(PortId port) const { return gateway->port(port).mac(); }

  void start_without_the_peers_address(size_t lanes = 1) {
    config.ports[kCipherPort].neighbours.clear();
    start(lanes);
  }
  void answer_as_peer(const Mac& mac) {
    offer_frame(kCipherPort, frame(own(kCipherPort), mac, kArp,
                                   arp(2, mac, "192.0.2.2", own(kCipherPort), "192.0.2.1")));
  }
  Data request_for_peer(const Mac& to) const {
    return frame(to, own(kCipherPort), kArp,
                 arp(1, own(kCipherPort), "192.0.2.1", {}, "192.0.2.2"));
  }
  // Less the padding to Ethernet's least size.
  std::vector<Data> arp_from(PortId port) {
    std::vector<Data> frames = frames_from(port);
    for (Data& sent : frames) sent.resize(42);
    return frames;
  }
};

TEST_P(Link, AnswersArpForThatPortsAddressAlone) {
  start();
  for (const char* target : {"10.1.0.1", "10.1.0.7", "192.0.2.1"}) {
    offer_frame(kPlainPort,
                frame(kBroadcastMac, kHostMac, kArp, arp(1, kHostMac, "10.1.0.2", {}, target)));
  }
  const Data reply = arp(2, own(kPlainPort), "10.1.0.1", kHostMac, "10.1.0.2");
  EXPECT_THAT(arp_from(kPlainPort), ElementsAre(frame(kHostMac, own(kPlainPort), kArp, reply)));
  EXPECT_THAT(frames_from(kCipherPort), IsEmpty());
}

TEST_P(Link, AnswersPingOnBothPorts) {
  start();
  for (const PortId port : kPorts) {
    const Ip request =
        port == kPlainPort ? Ip{"10.1.0.2", "10.1.0.1", 1} : Ip{"192.0.2.2", "192.0.2.1", 1};
    offer(port, request.around(echo(8, noise(57, 0))));
    const Data reply = packets_from(port).at(0);
    EXPECT_EQ(internet_checksum(part(reply, 0, 20)), 0);
    EXPECT_EQ(part(reply, 12),
              address(request.destination) + address(request.source) + echo(0, noise(57, 0)));
  }
}

TEST_P(Link, HoldsPacketsInOrderUntilTheNeighbourAnswersOnAnyLane) {
  start_without_the_peers_address(2);
  for (int i = 0; i < 100; ++i) offer(kPlainPort, outward.sized(100));
  EXPECT_THAT(arp_from(kCipherPort), ElementsAre(request_for_peer(kBroadcastMac)));
  answer_as_peer(kPeerMac);
  const std::vector<Data> sent = packets_from(kCipherPort);
  ASSERT_EQ(sent.size(), 100U);
  for (size_t i = 0; i < sent.size(); ++i) EXPECT_EQ(sequence_of(sent[i]), i + 1);
}

TEST_P(Link, GivesUpOnASilentNeighbour) {
  start_without_the_peers_address();
  for (int i = 0; i < 600; ++i) offer(kPlainPort, outward.sized(100));
  EXPECT_EQ(drops(), (Drops{{"no_neighbour", 600 - limits::kHeldPerNeighbour}}));
  pass(seconds(4));
  EXPECT_EQ(arp_from(kCipherPort), std::vector(3, request_for_peer(kBroadcastMac)));
  EXPECT_EQ(drops(), (Drops{{"no_neighbour", 600}}));
}

TEST_P(Link, ChecksAnOldNeighbourAndFollowsItToANewAddress) {
  start_without_the_peers_address();
  answer_as_peer(kPeerMac);
  settle();
  offer(kPlainPort, outward.sized(100));
  EXPECT_EQ(packets_from(kCipherPort).size(), 1U);
  pass(limits::kNeighbourLifetime + std::chrono::milliseconds(1500));
  EXPECT_THAT(arp_from(kCipherPort),
              ElementsAre(request_for_peer(kPeerMac), request_for_peer(kBroadcastMac)));
  answer_as_peer(kHostMac);
  settle();
  offer(kPlainPort, outward.sized(100));
  EXPECT_EQ(part(frames_from(kCipherPort).at(0), 0, 6), part(kHostMac, 0));
}

TEST_P(Link, IdleNeighboursExpireTogether) {
  config.ports[kPlainPort].neighbours.clear();
  start();
  for (const char* host : {"10.1.0.7", "10.1.0.8", "10.1.0.9"}) {
    offer_frame(kPlainPort,
                frame(kBroadcastMac, kHostMac, kArp, arp(1, kHostMac, host, {}, "10.1.0.1")));
    pass(seconds(5));
  }
  uint64_t sequence = 0;
  const auto is_known = [&](const char* host) {
    frames_from(kPlainPort);
    offer(kCipherPort, from_peer(Ip{"10.2.0.2", host}.sized(100), ++sequence));
    return load_be16(&frames_from(kPlainPort).at(0).at(12)) != kArp;
  };
  pass(limits::kNeighbourLifetime);
  EXPECT_FALSE(is_known("10.1.0.7"));
  EXPECT_TRUE(is_known("10.1.0.8"));
  pass(limits::kNeighbourLifetime);
  EXPECT_FALSE(is_known("10.1.0.9"));
}

TEST_P(Link, RoutesByLongestPrefix) {
  const auto route = [&](const char* to, uint8_t router) {
    const Ipv4 via{0x0a010000U + router};
    config.ports[kPlainPort].routes.push_back({*parse_prefix(to), via});
    config.ports[kPlainPort].neighbours.push_back({via, {2, 0, 0, 0, 0, router}});
  };
  route("10.1.8.128/25", 12);
  route("10.1.0.0/17", 10);
  route("10.1.8.0/24", 11);
  start();
  uint64_t sequence = 0;
  for (const bool has_many : {false, true}) {  // which makes it another kind of table
    for (int i = 0; has_many && i < 20; ++i) route(fmt::format("10.3.{}.0/24", i).c_str(), 20 + i);
    gateway->reload(config, Gateway::Compiled(config), now);
    for (const char* to : {"10.1.9.1", "10.1.8.127", "10.1.8.128", "10.1.0.2", "10.1.200.1"}) {
      offer(kCipherPort, from_peer(Ip{"10.2.0.2", to}.sized(60), ++sequence));
    }
    Data routers;
    for (const Data& sent : frames_from(kPlainPort)) routers.push_back(sent[5]);
    EXPECT_THAT(routers, ElementsAre(10, 11, 12, 2));
  }
  EXPECT_EQ(drops(), (Drops{{"no_route", 2}}));
}

TEST_P(Link, LimitsItsIcmpErrors) {
  start();
  outward.ttl = 1;
  for (int i = 0; i < 500; ++i) offer(kPlainPort, outward.sized(60));
  EXPECT_EQ(packets_from(kPlainPort).size(), limits::kIcmpErrorBurst);
}

WARPSEAL_ON_EACH_ENGINE(Link);

}  // namespace
}  // namespace warpseal::test
