// One end has lost its counters.
#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

class LostState : public GatewayTest {
 protected:
  // Says whether it arrived.
  bool send_from_peer(uint64_t sequence, size_t tunnel = 0) {
    const Data inner = Ip{fmt::format("10.2.{}.2", tunnel), "10.1.0.2"}.sized(100, sequence);
    offer(kCipherPort, from_peer(inner, sequence, tunnel));
    wait(50);
    return packets_from(kPlainPort) == std::vector<Data>{forwarded(inner)};
  }
  Trouble trouble_after_refusals(uint64_t first, size_t tunnel) {
    for (uint64_t sequence = first; sequence < first + 10; ++sequence) {
      EXPECT_FALSE(send_from_peer(sequence, tunnel));
      gateway->tick(now);
    }
    return tunnel_report(tunnel).trouble;
  }
  void wait(int milliseconds) {
    for (settle(); milliseconds-- > 0; settle()) now += std::chrono::milliseconds(1);
  }
};

TEST_P(LostState, AReceiverFindsTheHighHalfAgainInEachKindOfSuite) {
  config.allow_research_ciphers = true;
  add_tunnel("10.2.1.0/24", "aes128-sha1");
  add_tunnel("10.2.2.0/24", "seal-sha256");
  add_tunnel("10.2.3.0/24", "chacha20poly1305");
  start();
  uint64_t lost = 0;
  for (size_t tunnel = 0; tunnel < config.tunnels.size(); ++tunnel) {
    const uint64_t first = (uint64_t{1} + 100 * tunnel) << 32 | 77;
    uint64_t sequence = first;
    for (; !send_from_peer(sequence, tunnel); ++sequence, ++lost) ASSERT_LT(sequence - first, 20);
    EXPECT_TRUE(send_from_peer(sequence + 1, tunnel));
    EXPECT_EQ(tunnel_report(tunnel).trouble, Trouble::kNone);
  }
  EXPECT_EQ(drops(), (Drops{{"auth_failed", lost}}));
}

TEST_P(LostState, ForgeriesCostBoundedWorkAndNoRealPacket) {
  start();
  for (uint64_t real = 1; real <= 5; ++real) {
    for (uint64_t i = 0; i < 200; ++i) {
      Data forged = from_peer(inward.sized(100), 1000 + i);
      forged.back() ^= 1;
      offer(kCipherPort, forged);
      wait(1);
    }
    EXPECT_TRUE(send_from_peer(real));
  }
  EXPECT_EQ(drops(), (Drops{{"auth_failed", 1000}}));
  EXPECT_GT(engine_packets(), 2000);
  EXPECT_LT(engine_packets(), 1005 + 1250 * limits::kEsnProbesAtOnce);
}

TEST_P(LostState, APeerThatStartsAgainIsNamed) {
  add_tunnel("10.2.1.0/24").esn = false;
  start();
  for (const size_t tunnel : {0, 1}) {
    ASSERT_TRUE(send_from_peer(100'000, tunnel));
    EXPECT_EQ(tunnel_report(tunnel).trouble, Trouble::kNone);
    EXPECT_EQ(trouble_after_refusals(1, tunnel), Trouble::kPeerRestarted);
  }
  ASSERT_TRUE(send_from_peer(100'001));
  EXPECT_EQ(tunnel_report().trouble, Trouble::kNone);
}

TEST_P(LostState, APeerThatDisagreesAboutEsnIsToldFromOneWithAWrongKey) {
  config.allow_research_ciphers = true;
  config.tunnels.clear();
  for (const char* suite : {"aes128gcm16", "aes128-sha1", "seal-sha256", "chacha20poly1305"}) {
    for (int variant = 0; variant < 3; ++variant) {
      add_tunnel(fmt::format("10.2.{}.0/24", config.tunnels.size()), suite).esn = variant != 1;
    }
  }
  start();
  for (size_t tunnel = 0; tunnel < config.tunnels.size(); ++tunnel) {
    TunnelConfig& peer = config.tunnels[tunnel];
    peer.esn = !peer.esn;
    const bool has_wrong_key = tunnel % 3 == 2;
    SaConfig& sa = peer.inbound[0];
    if (has_wrong_key) (sa.auth_key.empty() ? sa.key : sa.auth_key)[0] ^= 1;
    EXPECT_EQ(trouble_after_refusals(peer.esn ? uint64_t{3} << 32 | 1 : 1, tunnel),
              has_wrong_key ? Trouble::kNothingAuthentic : Trouble::kEsnDiffers)
        << tunnel;
  }
  for (TunnelConfig& tunnel : config.tunnels) tunnel.esn = !tunnel.esn;  // ours again
  gateway->reload(config, Gateway::Compiled(config), now);
  EXPECT_EQ(tunnel_report().trouble, Trouble::kEsnDiffers);
  ASSERT_TRUE(send_from_peer(100));
  EXPECT_EQ(tunnel_report().trouble, Trouble::kNone);
}

WARPSEAL_ON_EACH_ENGINE(LostState);

}  // namespace
}  // namespace warpseal::test
