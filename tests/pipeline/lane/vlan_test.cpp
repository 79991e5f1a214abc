#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Vlans : public GatewayTest {
 protected:
  const Mac& own(PortId port) const { return gateway->port(port).mac(); }

  static Data tagged(const Mac& to, const Mac& from, const char* tags, const Data& packet,
                     std::optional<uint16_t> type = {}) {
    return part(to, 0) + part(from, 0) + hex(tags) + be16(type.value_or(ether_type_of(packet))) +
           packet;
  }
  void offer_tagged(PortId port, const char* tags, const Data& packet, size_t queue = 0) {
    offer_frame(port, tagged(own(port), port == kPlainPort ? kHostMac : kPeerMac, tags, packet),
                queue);
  }
  // Checks the Ethernet headers, and joins fragments.
  Data untagged_from(PortId port, const char* tags) {
    std::vector<Data> packets = frames_from(port);
    for (Data& sent : packets) {
      const Data whole = std::exchange(sent, part(sent, kEthernetBytes + hex(tags).size()));
      EXPECT_EQ(whole, tagged(port == kPlainPort ? kHostMac : kPeerMac, own(port), tags, sent));
    }
    return joined(packets);
  }
};

TEST_P(Vlans, OneTagOnOnePortAndTwoOnTheOtherWhicheverLaneGetsThem) {
  config.ports[kPlainPort].links[0].vlan = {0, 100};
  config.ports[kCipherPort].links[0].vlan = {10, 4094};
  start(2);
  for (uint64_t i = 1; i <= 4; ++i) {
    const size_t size = i <= 2 ? 100 : 1500;
    offer_tagged(kPlainPort, "8100a064", outward.sized(size), i % 2);
    EXPECT_EQ(opened_by_peer(untagged_from(kCipherPort, "88a8000a81000ffe")),
              forwarded(outward.sized(size)));
    offer_tagged(kCipherPort, i % 2 == 0 ? "88a8000a81000ffe" : "8100000a81000ffe",
                 from_peer(inward.sized(100), i), i % 2);
    EXPECT_EQ(untagged_from(kPlainPort, "81000064"), forwarded(inward.sized(100)));
  }
}

TEST_P(Vlans, OtherTagsAndNoneAreOtherNetworks) {
  config.ports[kPlainPort].links[0].vlan = {10, 100};
  start();
  for (const char* tags : {"", "81000064", "8100000a", "88a800648100000a", "88a8000b81000064"}) {
    offer_tagged(kPlainPort, tags, outward.sized(100));
  }
  offer_tagged(kPlainPort, "88a8000a8100006481000001", outward.sized(100));
  offer_frame(kPlainPort, part(own(kPlainPort), 0) + part(kHostMac, 0) + hex("88a8000a81"));
  EXPECT_THAT(frames_from(kCipherPort), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"unknown_vlan", 6}, {"unsupported_protocol", 1}}));
}

TEST_P(Vlans, APriorityTagIsNoVlan) {
  start();
  offer_tagged(kPlainPort, "8100e000", outward.sized(100));
  EXPECT_EQ(opened_by_peer(packets_from(kCipherPort).at(0)), forwarded(outward.sized(100)));
}

TEST_P(Vlans, EachSubinterfaceHasItsOwnNeighboursAndAnswers) {
  const Prefix second = *parse_prefix("10.1.7.1/24");
  config.ports[kPlainPort].links.push_back({{5, 7}, {second}, 0x9100});
  config.ports[kPlainPort].routes.push_back({second.network(), std::nullopt, 1});
  start(2);
  const Mac& mac = own(kPlainPort);
  const char* tags = "9100000581000007";
  const Ip to_host{"10.2.0.2", "10.1.7.2"};
  offer(kCipherPort, from_peer(to_host.sized(100), 1));
  EXPECT_THAT(frames_from(kPlainPort),
              ElementsAre(tagged(kBroadcastMac, mac, tags,
                                 arp(1, mac, "10.1.7.1", {}, "10.1.7.2") + Data(18), 0x0806)));
  const Data answer = arp(2, kHostMac, "10.1.7.2", mac, "10.1.7.1");
  offer_frame(kPlainPort, tagged(mac, kHostMac, "", answer, 0x0806));
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
  offer_frame(kPlainPort, tagged(mac, kHostMac, tags, answer, 0x0806));
  EXPECT_EQ(untagged_from(kPlainPort, tags), forwarded(to_host.sized(100)));
  EXPECT_EQ(through(kCipherPort, from_peer(inward.sized(100), 2)), forwarded(inward.sized(100)));

  for (const char* to : {"10.1.0.0", "10.1.0.1", "10.1.3.1", "10.1.7.1", "10.1.7.2"}) {
    offer(kPlainPort, Ip{"10.1.0.2", to, 1}.around(echo(8, {})));
  }
  EXPECT_EQ(packets_from(kPlainPort).size(), 2U);

  offer_tagged(kPlainPort, tags, Ip{"10.1.7.2", "10.2.0.2", 17, 1}.sized(100), 1);
  EXPECT_EQ(part(untagged_from(kPlainPort, tags), 12, 9),
            address("10.1.7.1") + address("10.1.7.2") + Data{11});
}

TEST_P(Vlans, AnAnswerThroughTheTunnelNeedsNoUntaggedLink) {
  config.ports[kPlainPort].links[0].vlan = {0, 100};
  config.ports[kCipherPort].links[0].vlan = {0, 200};
  start();
  offer_tagged(kCipherPort, "810000c8",
               from_peer(Ip{"10.2.0.2", "10.1.0.1", 1}.around(echo(8, {})), 1));
  EXPECT_EQ(part(opened_by_peer(untagged_from(kCipherPort, "810000c8")), 20), echo(0, {}));
}

WARPSEAL_ON_EACH_ENGINE(Vlans);

}  // namespace
}  // namespace warpseal::test
