#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Layer2 : public GatewayTest {
 protected:
  Layer2() {
    add_ipv6();
    config.ports[kPlainPort] = {};
    TunnelConfig& tunnel = config.tunnels[0];
    tunnel.encapsulation.is_layer2 = true;
    tunnel.local_subnets = tunnel.remote_subnets = {};
  }

  std::vector<Data> frames_of_every_kind() const {
    const Ip syn{"10.1.0.2", "10.1.0.3", 6, 1};
    return {Data(14, 0xff),
            frame(kBroadcastMac, kHostMac, 0x0806, arp(1, kHostMac, "10.1.0.2", {}, "192.0.2.1")),
            frame({1, 0x80, 0xc2, 0, 0, 0}, kHostMac, 38, noise(46, 1)),  // spanning tree
            frame(gateway->port(kPlainPort).mac(), kHostMac, 0x0800,
                  syn.around_checked(tcp(1, 2, 2, hex("020405b4"))) + Data(2, 0xee)),
            frame(kPeerMac, kHostMac, 0x86dd, outward6.sized(1430)),
            frame(kPeerMac, kHostMac, 0x88a8, hex("e00a8100006488b5") + noise(1500, 2))};
  }

  void expect_every_frame_crosses() {
    start(2);
    uint64_t sequence = 0;
    for (const Data& whole : frames_of_every_kind()) {
      offer_frame(kPlainPort, whole, ++sequence % 2);
      const std::vector<Data> sent = packets_from(kCipherPort);
      for (const Data& one : sent) EXPECT_LE(one.size(), 1500U);
      EXPECT_EQ(opened_by_peer(joined(sent)), hex("3000") + whole);

      const Data outer = from_peer(hex("3000") + whole, sequence);
      const Data rest = part(outer, outer_from_peer.is_ipv6() ? 40 : 20);
      for (const Data& one : in_fragments(outer_from_peer, rest, {0, 32})) offer(kCipherPort, one);
      EXPECT_THAT(frames_from(kPlainPort), ElementsAre(whole));
    }
  }
};

TEST_P(Layer2, EveryFrameCrossesUnchanged) {
  expect_every_frame_crosses();
  EXPECT_EQ(tunnel_report().inner_mtu, 1430);
}

TEST_P(Layer2, AlsoWithTheMostHeaders) {
  config.tunnels[0].suite = find_suite("aes128-sha256");
  for (SaConfig* sa : {&config.tunnels[0].outbound, &config.tunnels[0].inbound[0]}) {
    sa->key.resize(16);
    sa->auth_key.resize(32, 7);
  }
  use_outer_ipv6();
  use_udp();
  expect_every_frame_crosses();
}

TEST_P(Layer2, ATagThatTheDriverTookOffIsPutBack) {
  start(2);
  const Data bare = frame(kPeerMac, kHostMac, 0x0800, outward.sized(60));
  rte_mbuf* packet = gateway->pool().allocate(bare.size());
  std::ranges::copy(bare, frame_of(packet).begin());
  packet->ol_flags = RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
  packet->vlan_tci = 0xb064;
  ASSERT_EQ(ports[kPlainPort]->offer(1, {&packet, 1}), 1U);
  EXPECT_EQ(opened_by_peer(packets_from(kCipherPort).at(0)),
            hex("3000") + part(bare, 0, 12) + hex("8100b064") + part(bare, 12));
}

TEST_P(Layer2, NothingButEtherIpReachesThePlainPort) {
  start();
  const Data whole = frame(kHostMac, kPeerMac, 0x0800, inward.sized(60));
  const Data three_tags =
      frame(kHostMac, kPeerMac, 0x8100, hex("000181000002810000030800") + Data(1500));
  uint64_t sequence = 0;
  for (const Data& payload : {hex("0003") + whole, hex("3001") + whole, hex("3000") + Data(13),
                              hex("3000") + whole + Data(1441), hex("3000") + three_tags}) {
    offer(kCipherPort, outer_around(esp_from_peer(padded(payload, 97), ++sequence)));
  }
  offer(kCipherPort, from_peer(inward.sized(60), ++sequence));
  offer(kCipherPort, inward.sized(60));
  offer(kCipherPort, Ip{"192.0.2.2", "192.0.2.1", 97}.around(hex("3000") + whole));
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
  EXPECT_EQ(
      drops(),
      (Drops{{"malformed", 3}, {"too_big", 2}, {"unsupported_protocol", 2}, {"no_tunnel", 1}}));
}

TEST_P(Layer2, AFrameThatLeavesNoRoomForTheTrailerIsRefused) {
  start();
  for (size_t size = 2010; size <= 2048; ++size) offer_frame(kPlainPort, noise(size, 0));
  EXPECT_EQ(packets_from(kCipherPort).size(), 2 * 6U);
  EXPECT_EQ(drops(), (Drops{{"too_big", 33}}));
}

WARPSEAL_ON_EACH_ENGINE(Layer2);

}  // namespace
}  // namespace warpseal::test
