#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;
using testing::IsEmpty;

class Nat : public GatewayTest {
 protected:
  Nat() {
    add_ipv6();
    use_udp();
  }

  uint16_t port_sent_to() { return load_be16(&through(kPlainPort, outward.sized(60)).at(22)); }
  void arrive_from(uint16_t port, uint64_t sequence) {
    peer_port = port;
    EXPECT_EQ(through(kCipherPort, from_peer(inward.sized(60), sequence)),
              forwarded(inward.sized(60)));
  }
};

TEST_P(Nat, Ipv4GoesWithoutAUdpChecksum) {
  config.tunnels[0].encapsulation.local_port = 4501;
  start();
  const Data outer = through(kPlainPort, outward.sized(101));
  const Ip header{"192.0.2.1", "192.0.2.2", 17, 64, 0, load_be16(&outer.at(4))};
  EXPECT_EQ(outer, header.around(udp(4501, 4500, part(outer, 28))));
  EXPECT_EQ(opened_by_peer(outer), forwarded(outward.sized(101)));
  arrive_from(4500, 1);
}

TEST_P(Nat, Ipv6HasOneAlsoOnKeepalives) {
  use_outer_ipv6();
  start();
  const Ip header{"2001:db8::1", "2001:db8::2", 17};
  for (size_t size = 60; size < 76; ++size) {
    const Data outer = through(kPlainPort, outward6.sized(size));
    EXPECT_EQ(outer, header.around_checked(udp(4500, 4500, part(outer, 48))));
    EXPECT_EQ(opened_by_peer(outer), forwarded(outward6.sized(size)));
  }
  arrive_from(4500, 1);
  pass(seconds(22));
  EXPECT_THAT(packets_from(kCipherPort),
              ElementsAre(header.around_checked(udp(4500, 4500, {0xff}))));
}

TEST_P(Nat, KeepalivesGoOnlyInSilenceAndToThePeersPort) {
  add_tunnel("10.3.0.0/24");
  add_tunnel("10.4.0.0/24").encapsulation = {.in_udp = true, .keepalive = seconds(0)};
  start(2);
  arrive_from(1024, 1);
  for (int i = 0; i < 3; ++i) {
    pass(seconds(15));
    EXPECT_EQ(port_sent_to(), 1024);
  }
  pass(seconds(45));
  const Data keepalive = Ip{"192.0.2.1", "192.0.2.2", 17}.around(udp(4500, 1024, {0xff}));
  EXPECT_THAT(packets_from(kCipherPort), ElementsAre(keepalive, keepalive));
}

TEST_P(Nat, OnlyTheNewestAuthenticPacketMovesThePort) {
  start(2);
  arrive_from(4500, 1);
  arrive_from(2000, 5);
  EXPECT_EQ(port_sent_to(), 2000);

  arrive_from(3000, 4);  // late
  offer(kCipherPort, from_peer(inward.sized(60), 5));
  Data forged = from_peer(inward.sized(60), 6);
  forged.back() ^= 1;
  offer(kCipherPort, forged);
  offer(kCipherPort, outer_around({0xff}));
  outer_from_peer.source = "192.0.2.3";
  arrive_from(3000, 7);
  EXPECT_EQ(port_sent_to(), 2000);
  EXPECT_EQ(drops(), (Drops{{"replay", 1}, {"auth_failed", 1}}));

  outer_from_peer.source = "192.0.2.2";
  arrive_from(3000, 8);
  EXPECT_EQ(port_sent_to(), 3000);
}

TEST_P(Nat, WhatIsNotEspGoesNoFurther) {
  start();
  const Data esp = esp_from_peer(padded(inward.sized(60), 4), 1);
  offer(kCipherPort, outer_around(Data(4) + noise(100, 0)));  // IKE
  offer(kCipherPort, outer_from_peer.around(udp(4500, 500, esp)));
  offer(kCipherPort, outer_around({0xfe}));
  offer(kCipherPort, outer_around({}));
  offer(kCipherPort, outer_from_peer.around(part(udp(4500, 4500, esp), 0, esp.size())));
  offer(kCipherPort, outer_from_peer.around(hex("1194119400070000") + esp));
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"unsupported_protocol", 2}, {"malformed", 4}}));
}

// RFC 7296 section 2.23.
TEST_P(Nat, BareEspIsTakenToo) {
  start();
  outer_from_peer.protocol = 50;
  arrive_from(0, 1);
  EXPECT_EQ(port_sent_to(), 4500);
}

TEST_P(Nat, PacketsThatWaitForTheirEpochAreFoundAgain) {
  config.tunnels.clear();
  add_tunnel("10.2.0.0/24", "seal-sha256");
  use_udp();
  start();
  arrive_from(2000, 1);
  EXPECT_EQ(port_sent_to(), 2000);
}

WARPSEAL_ON_EACH_ENGINE(Nat);

}  // namespace
}  // namespace warpseal::test
