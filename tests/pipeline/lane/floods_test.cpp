// Each flood is many times what any table or queue holds, with real traffic in between.
#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

class Floods : public GatewayTest {
 protected:
  static constexpr uint64_t kRounds = 100;
  static constexpr uint64_t kEachRound = 500;
  static constexpr uint64_t kPackets = kRounds * kEachRound;

  // A million packets a second. Returns how many frames the gateway answered it with.
  size_t flood(const std::function<void(uint32_t number)>& send) {
    size_t answers = 0;
    for (uint64_t round = 0; round < kRounds && !HasFailure(); ++round) {
      for (uint64_t i = 0; i < kEachRound; ++i) send(round * kEachRound + i);
      answers += frames_from(kCipherPort).size();
      EXPECT_THAT(frames_from(kPlainPort), testing::IsEmpty());
      EXPECT_LE(gateway->pool().in_use(), limits::kHeldFragments * gateway->lanes().size());
      now += std::chrono::microseconds(kEachRound);
      const Data in = inward.sized(100, round);
      const Data out = outward.sized(100, round);
      EXPECT_EQ(through(kCipherPort, from_peer(in, round + 1)), forwarded(in));
      EXPECT_EQ(opened_by_peer(through(kPlainPort, out)), forwarded(out));
    }
    return answers;
  }

  static Data esp_of(uint32_t spi, uint32_t sequence) {
    return be16(spi >> 16) + be16(spi) + be16(sequence >> 16) + be16(sequence) + Data(96, 7);
  }
  void ask_as_stranger(uint32_t number, std::string_view target) {
    const Mac mac{2, 7, 0, 0, static_cast<uint8_t>(number >> 8), static_cast<uint8_t>(number)};
    const std::string sender = fmt::format("192.1.{}.{}", mac[4], mac[5]);
    offer_frame(kCipherPort, frame(kBroadcastMac, mac, 0x0806, arp(1, mac, sender, {}, target)));
  }
  void widen_the_cipher_link() {
    config.ports[kCipherPort].links[0].addresses = {*parse_prefix("192.0.2.1/8")};
    config.ports[kCipherPort].routes = {{*parse_prefix("192.0.0.0/8"), std::nullopt}};
  }
};

TEST_P(Floods, ForgedEspMovesNoWindow) {
  start(2);
  EXPECT_EQ(flood([&](uint32_t n) {
              offer(kCipherPort, outer_around(esp_of(0x2000, 1'000'000 + n)), n % 2);
            }),
            0);
  EXPECT_EQ(drops(), (Drops{{"auth_failed", kPackets}}));
}

TEST_P(Floods, UnknownSpisReachNoEngine) {
  start(2);
  EXPECT_EQ(flood([&](uint32_t n) { offer(kCipherPort, outer_around(esp_of(0x3000 + n, 1))); }), 0);
  EXPECT_EQ(drops(), (Drops{{"unknown_spi", kPackets}}));
  EXPECT_EQ(engine_packets(), 2 * kRounds);
}

TEST_P(Floods, FragmentsFromEverywhereHoldFewBuffers) {
  start(2);
  EXPECT_EQ(flood([&](uint32_t n) {
              const Ip lone{fmt::format("198.51.100.{}", 1 + n % 200),
                            "192.0.2.1",
                            50,
                            64,
                            0,
                            static_cast<uint16_t>(n),
                            static_cast<uint16_t>(0x2000 | n % 3 * 13)};
              offer(kCipherPort, lone.around(esp_of(0x2000, n)), n % 2);
            }),
            0);
  pass(limits::kReassemblyTime + std::chrono::seconds(1));
  EXPECT_EQ(drops(), (Drops{{"reassembly_failed", kPackets}}));
}

TEST_P(Floods, ArpIsAnsweredOnceAndLittleOfItTroublesTheOtherLanes) {
  widen_the_cipher_link();
  start(4);
  EXPECT_EQ(flood([&](uint32_t n) { ask_as_stranger(n, "192.0.2.1"); }), kPackets);
  uint64_t generated = 0;
  for (const auto& lane : gateway->lanes())
    generated += lane->stats().ports[kCipherPort].generated.value();
  const uint64_t shared = (generated - kPackets) / 3;
  EXPECT_GT(shared, 0);
  EXPECT_LE(shared, (limits::kSharedNeighbourMessageBurst +
                     limits::kSharedNeighbourMessagesPerSecond / 20) *
                        5 / 4);
}

TEST_P(Floods, ANewNeighbourIsFoundAmidArpThatWouldFillTheTable) {
  static_assert(kPackets > limits::kNeighbours);
  widen_the_cipher_link();
  config.ports[kCipherPort].neighbours.clear();
  start(2);
  for (uint32_t n = 0; n < kPackets; ++n) {
    ask_as_stranger(n, "192.0.2.1");
    if (n % kEachRound == 0) frames_from(kCipherPort);
  }
  frames_from(kCipherPort);
  offer(kPlainPort, outward.sized(100));
  ASSERT_THAT(frames_from(kCipherPort), testing::SizeIs(1));
  const Mac& own = gateway->port(kCipherPort).mac();
  offer_frame(kCipherPort,
              frame(own, kPeerMac, 0x0806, arp(2, kPeerMac, "192.0.2.2", own, "192.0.2.1")));
  EXPECT_EQ(opened_by_peer(packets_from(kCipherPort).at(0)), forwarded(outward.sized(100)));
}

TEST_P(Floods, IkeFillsNoMoreThanItsQueue) {
  config.ports[kCipherPort].host_interface = "cipher";
  start(2);
  const Data ike = Ip{"192.0.2.2", "192.0.2.1"}.around_checked(udp(500, 500, Data(100)));
  EXPECT_EQ(flood([&](uint32_t n) { offer(kCipherPort, ike, n % 2); }), 0);
  EXPECT_EQ(drops(), (Drops{{"host_rate", kPackets - gateway->pool().in_use()}}));
}

INSTANTIATE_TEST_SUITE_P(Engines, Floods, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
