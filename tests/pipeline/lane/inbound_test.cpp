#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::IsEmpty;

class Decrypting : public GatewayTest {
 protected:
  Data numbered(uint64_t sequence) const { return inward.sized(100, sequence); }

  void send(std::initializer_list<uint64_t> sequences) {
    for (const uint64_t n : sequences) offer(kCipherPort, from_peer(numbered(n), n));
  }
  void send_padded(const Data& text, uint64_t sequence) {
    offer(kCipherPort, outer_from_peer.around(esp_from_peer(text, sequence)));
  }
  void send_fragment(const Data& esp, size_t from, size_t to) {
    Ip header = outer_from_peer;
    header.fragment = from / 8 + (to < esp.size() ? 0x2000 : 0);
    offer(kCipherPort, header.around(part(esp, from, to - from)));
  }

  void expect_delivered(std::initializer_list<uint64_t> sequences) {
    std::vector<Data> expected;
    for (const uint64_t sequence : sequences) expected.push_back(forwarded(numbered(sequence)));
    EXPECT_THAT(packets_from(kPlainPort), ElementsAreArray(expected));
  }
};

TEST_P(Decrypting, EveryLengthArrivesInOrder) {
  start();
  for (size_t size = 20; size <= 1500; ++size) {
    offer(kCipherPort, from_peer(inward.sized(size), size));
  }
  const std::vector<Data> delivered = packets_from(kPlainPort);
  ASSERT_EQ(delivered.size(), 1481U);
  for (size_t i = 0; i < delivered.size(); ++i) {
    ASSERT_EQ(delivered[i], forwarded(inward.sized(20 + i)));
  }
}

TEST_P(Decrypting, TheSamePacketTwiceInOneBatchIsDeliveredOnce) {
  start();
  send({1, 1, 2, 1});
  expect_delivered({1, 2});
  EXPECT_EQ(gateway->lanes()[0]->scheduler_counters().batch_packets.counts[2].value(), 1U);
  send({2});
  EXPECT_EQ(drops(), (Drops{{"replay", 3}}));
  EXPECT_EQ(engine_packets(), 4U);
}

TEST_P(Decrypting, LatePacketsPassWithinTheWindow) {
  config.tunnels[0].esn = false;
  start();
  send({5000, 905, 904, 4999});
  expect_delivered({5000, 905, 4999});
}

TEST_P(Decrypting, WithNoWindowRepeatsPass) {
  config.tunnels[0].replay_window = 0;
  start();
  send({7, 7, 1});
  expect_delivered({7, 7, 1});
}

TEST_P(Decrypting, FollowsTheSequenceNumberPast32Bits) {
  resume_after(0, 0xffff'fff0);
  start();
  send({0xffff'fffe, 0x1'0000'0005, 0x1'0000'0000, 0xffff'ffff});
  expect_delivered({0xffff'fffe, 0x1'0000'0005, 0x1'0000'0000, 0xffff'ffff});
}

TEST_P(Decrypting, AForgeryNeitherPassesNorMovesTheWindow) {
  start();
  for (const uint64_t sequence : {1, 1000000}) {
    Data forged = from_peer(numbered(sequence), sequence);
    forged.back() ^= 1;
    offer(kCipherPort, forged);
  }
  EXPECT_EQ(drops(), (Drops{{"auth_failed", 2}}));
  send({1});
  expect_delivered({1});
}

TEST_P(Decrypting, TakesAllThatRfc4303LetsAPeerSend) {
  start();
  send_padded(padded(numbered(1), 4, 252), 1);
  send_padded(padded(numbered(2) + Data(700, 0xaa), 4), 2);       // section 2.7
  send_padded(padded(noise(50, 3), 59), 3);                       // section 2.6
  offer(kCipherPort, from_peer(numbered(4), 4) + Data(4, 0xfc));  // a link's own trailer
  outer_from_peer.options = Data(40, 1);
  send({5});
  expect_delivered({1, 2, 4, 5});
  EXPECT_EQ(drops(), (Drops{{"dummy", 1}}));
}

TEST_P(Decrypting, JoinsOuterFragmentsInAnyOrder) {
  start();
  const Data esp = part(from_peer(inward.sized(1500), 1), 20);
  send_fragment(esp, 1480, esp.size());
  send_fragment(esp, 0, 552);
  send_fragment(esp, 552, 1480);
  EXPECT_THAT(packets_from(kPlainPort), ElementsAre(forwarded(inward.sized(1500))));

  send_fragment(esp, 0, 552);
  pass(std::chrono::seconds(3));
  EXPECT_EQ(drops(), (Drops{{"reassembly_failed", 1}}));
}

TEST_P(Decrypting, CarriesACongestionMarkInside) {
  start();
  outer_from_peer.tos = 3;
  send({1});
  inward.tos = 0xba;
  send({2});
  inward.tos = 0xbb;
  expect_delivered({2});
  EXPECT_EQ(drops(), (Drops{{"congestion", 1}}));
}

TEST_P(Decrypting, NothingElseReachesThePlainPort) {
  add_tunnel("10.3.0.0/24");
  start();
  Data unknown_spi = from_peer(numbered(1), 1);
  unknown_spi[20] ^= 0x80;
  offer(kCipherPort, unknown_spi);
  offer(kCipherPort, numbered(1));
  offer(kCipherPort, from_peer(Ip{"10.3.0.2", "10.1.0.2"}.sized(60), 1));
  offer(kCipherPort, from_peer(Ip{"10.2.0.2", "10.9.0.2"}.sized(60), 2));
  send_padded(padded(part(numbered(3), 0, 99), 4), 3);
  send_padded(padded(numbered(4), 97), 4);
  send_padded(numbered(5) + hex("02020204"), 5);
  const Data esp = part(from_peer(numbered(6), 6), 20);
  for (size_t size = 0; size < esp.size(); ++size) {
    offer(kCipherPort, outer_from_peer.around(part(esp, 0, size)));
  }
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
  constexpr size_t kShortest = 34;
  EXPECT_EQ(drops(), (Drops{{"unknown_spi", 1},
                            {"no_tunnel", 1},
                            {"selector_mismatch", 2},
                            {"unsupported_protocol", 1},
                            {"bad_padding", 1},
                            {"malformed", 1 + kShortest},
                            {"auth_failed", esp.size() - kShortest}}));
}

TEST_P(Decrypting, CbcTextThatIsNotWholeBlocksIsMalformed) {
  add_tunnel("10.3.0.0/24", "aes128-sha256");
  start();
  const Data esp = part(from_peer(numbered(1), 1, 1), 20);
  for (size_t extra = 1; extra < 16; ++extra)
    offer(kCipherPort, outer_from_peer.around(esp + Data(extra)));
  EXPECT_EQ(drops(), (Drops{{"malformed", 15}}));
}

TEST_P(Decrypting, OurAnswersGoBackThroughTheTunnel) {
  start();
  offer(kCipherPort, from_peer(Ip{"10.2.0.2", "10.1.0.1", 1}.around(echo(8, noise(30, 0))), 1));
  inward.ttl = 1;
  send({2});
  const std::vector<Data> sent = packets_from(kCipherPort);
  ASSERT_EQ(sent.size(), 2U);
  EXPECT_EQ(part(opened_by_peer(sent[0]), 12),
            address("10.1.0.1") + address("10.2.0.2") + echo(0, noise(30, 0)));
  EXPECT_EQ(part(opened_by_peer(sent[1]), 20, 2), (Data{11, 0}));
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
}

WARPSEAL_ON_EACH_ENGINE(Decrypting);

}  // namespace
}  // namespace warpseal::test
