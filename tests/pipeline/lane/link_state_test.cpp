// Links that go down and come up.
#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;
using testing::IsEmpty;
using testing::SizeIs;

class LinkState : public GatewayTest {
 protected:
  Data gratuitous_arp(PortId port, const char* own) const {
    const Mac& mac = gateway->port(port).mac();
    Data bytes = frame(kBroadcastMac, mac, 0x0806, arp(1, mac, own, {}, own));
    bytes.resize(60);
    return bytes;
  }
  void set_link(PortId port, bool is_up) { gateway->port(port).set_link_up(is_up); }
};

TEST_P(LinkState, OneLaneAnnouncesEachAddressThreeTimesAtTheStart) {
  announces = true;
  add_ipv6();
  start(2);
  pass(5s);
  const Mac& mac = gateway->port(kCipherPort).mac();
  const Data advertisement =
      frame({0x33, 0x33, 0, 0, 0, 1}, mac, 0x86dd,
            Ip{"2001:db8::1", "ff02::1", 58, 255}.around_checked(icmp_message(
                136, 0, 0xa0000000, address("2001:db8::1") + hex("0201") + part(mac, 0))));
  const std::vector<Data> sent = frames_from(kCipherPort);
  EXPECT_EQ(std::ranges::count(sent, gratuitous_arp(kCipherPort, "192.0.2.1")), 3);
  EXPECT_EQ(std::ranges::count(sent, advertisement), 3);
  EXPECT_THAT(sent, SizeIs(9));  // with the link-local address
  EXPECT_EQ(std::ranges::count(frames_from(kPlainPort), gratuitous_arp(kPlainPort, "10.1.0.1")), 3);
}

TEST_P(LinkState, ALinkThatReturnsAnnouncesNoAddressThatAStandbyMayHaveTaken) {
  announces = true;
  start(2);
  pass(5s);
  frames_from(kPlainPort);
  gateway->change_network(kCipherPort, [](Network& network) {
    network.add_address(*parse_prefix("192.0.2.100/24"), std::nullopt);
  });
  pass(100ms);
  EXPECT_EQ(frames_from(kCipherPort).back(), gratuitous_arp(kCipherPort, "192.0.2.100"));
  set_link(kCipherPort, false);
  pass(1500ms);
  EXPECT_THAT(frames_from(kCipherPort), IsEmpty());
  set_link(kCipherPort, true);
  pass(5s);
  EXPECT_EQ(frames_from(kCipherPort), std::vector(3, gratuitous_arp(kCipherPort, "192.0.2.1")));
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
  EXPECT_THAT(drops(), IsEmpty());
}

TEST_P(LinkState, FramesForALinkThatIsDownAreDropped) {
  start();
  set_link(kPlainPort, false);
  offer(kCipherPort, from_peer(inward.sized(60), 1));
  offer(kCipherPort, from_peer(Ip{"10.2.0.2", "10.1.0.9"}.sized(60), 2));
  EXPECT_EQ(drops(), (Drops{{"link_down", 2}}));
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
  set_link(kPlainPort, true);
  EXPECT_EQ(through(kCipherPort, from_peer(inward.sized(61), 3)), forwarded(inward.sized(61)));
}

TEST_P(LinkState, WhatWaitedForThePortOrANeighbourIsNotSentAfterAnOutage) {
  start();
  offer(kCipherPort, from_peer(Ip{"10.2.0.2", "10.1.0.9"}.sized(60), 1));
  ASSERT_THAT(frames_from(kPlainPort), SizeIs(1));
  // Nobody empties the plain port, which takes 4,095.
  for (uint64_t i = 0; i < 4195; ++i) {
    offer(kCipherPort, from_peer(inward.sized(60), i + 2));
    if (i % 50 == 0) step();
  }
  for (int i = 0; i < 10; ++i) step();
  set_link(kPlainPort, false);
  now += 2ms;
  step();
  frames_so_far(kPlainPort);
  set_link(kPlainPort, true);
  const Mac& own = gateway->port(kPlainPort).mac();
  offer_frame(kPlainPort,
              frame(own, kHostMac, 0x0806, arp(2, kHostMac, "10.1.0.9", own, "10.1.0.1")));
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"link_down", 101}}));
}

INSTANTIATE_TEST_SUITE_P(Engines, LinkState, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
