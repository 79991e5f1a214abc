// Several lanes and tunnels at once, overload and stopping.
#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

class Lanes : public GatewayTest {
 protected:
  static std::string host_behind(size_t tunnel) { return fmt::format("10.{}.0.2", 2 + tunnel); }
};

TEST_P(Lanes, TunnelsOfEverySuiteKeepTheirOrderBothWaysWhicheverQueueTheyArriveOn) {
  constexpr size_t kTunnels = 100;
  constexpr size_t kRounds = 20;
  constexpr size_t kLanes = 3;
  for (size_t i = 1; i < kTunnels; ++i)
    add_tunnel(host_behind(i), all_suites()[i % all_suites().size()].name);
  start(kLanes);
  const auto leaving = [](size_t tunnel, size_t round) {
    return Ip{"10.1.0.2", host_behind(tunnel)}.sized(60 + tunnel, round);
  };
  const auto arriving = [](size_t tunnel, size_t round) {
    return Ip{host_behind(tunnel), "10.1.0.2"}.sized(60 + tunnel, round);
  };
  for (size_t round = 1; round <= kRounds; ++round) {
    for (size_t tunnel = 0; tunnel < kTunnels; ++tunnel) {
      const size_t queue = tunnel / kLanes % kLanes;
      offer(kPlainPort, leaving(tunnel, round), queue);
      offer(kCipherPort, from_peer(arriving(tunnel, round), round, tunnel), queue);
    }
  }

  std::vector<size_t> encrypted(kTunnels);
  for (const Data& outer : packets_from(kCipherPort)) {
    const size_t tunnel = load_be32(&outer[20]) - 0x1000;
    ASSERT_EQ(sequence_of(outer), ++encrypted.at(tunnel));
    ASSERT_EQ(opened_by_peer(outer, 0, tunnel), forwarded(leaving(tunnel, encrypted[tunnel])));
  }
  std::vector<size_t> decrypted(kTunnels);
  for (const Data& inner : packets_from(kPlainPort)) {
    const size_t tunnel = inner.size() - 60;
    ASSERT_EQ(inner, forwarded(arriving(tunnel, ++decrypted.at(tunnel))));
  }
  EXPECT_THAT(encrypted, testing::Each(kRounds));
  EXPECT_THAT(decrypted, testing::Each(kRounds));
}

TEST_P(Lanes, AReplayOnAnotherQueueIsStillAReplay) {
  start(2);
  for (const size_t queue : {0, 1}) offer(kCipherPort, from_peer(inward.sized(60), 1), queue);
  EXPECT_EQ(packets_from(kPlainPort).size(), 1U);
  EXPECT_EQ(drops(), (Drops{{"replay", 1}}));
}

TEST_P(Lanes, AFullPortDelaysPacketsAndLosesNone) {
  start();
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 3000; ++i) offer(kPlainPort, outward.sized(60));
    // Nobody empties the cipher port meanwhile.
    while (gateway->lanes()[0]->stats().ports[kCipherPort].sent.value() <
           (round == 0 ? 3000 : 4095))
      step();
    for (int i = 0; i < 1000; ++i) step();
  }
  const std::vector<Data> sent = packets_from(kCipherPort);
  ASSERT_EQ(sent.size(), 6000U);
  for (size_t i = 0; i < sent.size(); ++i) ASSERT_EQ(sequence_of(sent[i]), i + 1);
}

TEST_P(Lanes, ALaneThatIsBehindDelaysPacketsFromAnotherQueueAndLosesNone) {
  start(2);
  for (int i = 0; i < 2047; ++i) offer(kPlainPort, outward.sized(60, i), 1);
  for (int i = 0; i < 100; ++i) gateway->lanes()[1]->step(now);
  const std::vector<Data> sent = packets_from(kCipherPort);
  ASSERT_EQ(sent.size(), 2047U);
  for (size_t i = 0; i < sent.size(); ++i) {
    ASSERT_EQ(opened_by_peer(sent[i]), forwarded(outward.sized(60, i)));
  }
}

TEST_P(Lanes, AHandoffRingOutlastsAsLongAStallAsAReceiveQueue) {
  constexpr uint64_t kPackets = 8000;
  config.ports[kPlainPort].descriptors = 8192;
  start(2);
  // The first tunnel's inbound SA belongs to lane 1, and lane 0 polls the cipher port's queue 1.
  for (uint64_t i = 1; i <= kPackets; ++i) {
    offer(kCipherPort, from_peer(inward.sized(60), i), 1);
    if (i % 64 == 0) gateway->lanes()[0]->step(now);
  }
  EXPECT_EQ(gateway->lanes()[0]->stats().ports[kCipherPort].received.value(), kPackets);
  EXPECT_EQ(packets_from(kPlainPort).size(), kPackets);
  EXPECT_EQ(drops(), Drops{});
}

TEST_P(Lanes, ALaneThatIsStuckDoesNotHoldUpAnothersTunnel) {
  add_tunnel(host_behind(1));
  start(2);
  Lane& lane = *gateway->lanes()[1];
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 4000; ++i) offer(kPlainPort, outward.sized(60), 1);
    offer(kPlainPort, Ip{"10.1.0.2", host_behind(1)}.sized(60), 1);
    for (int i = 0; i < 100; ++i) lane.step(now += std::chrono::microseconds(100));
  }
  EXPECT_EQ(lane.stats().ports[kPlainPort].received.value(), 12003U);
  const size_t sent = packets_from(kCipherPort).size();
  EXPECT_GE(sent, limits::kMinHandoffRing);
  EXPECT_EQ(drops(), (Drops{{"lane_full", 12003 - sent}}));
}

TEST_P(Lanes, TheDirectionsTakeTurnsHoweverManyQueuesEachHas) {
  config.ports.push_back({"third", Role::kPlain});
  config.ports.back().links = {{.vlan = {}, .addresses = {*parse_prefix("10.1.7.1/24")}}};
  start();
  for (uint64_t i = 1; i <= 2000; ++i) {
    offer(kPlainPort, outward.sized(60));
    offer(2, outward.sized(60));
    offer(kCipherPort, from_peer(inward.sized(60), i));
  }
  const auto received = [&](PortId port) {
    return gateway->lanes()[0]->stats().ports[port].received.value();
  };
  while (received(kCipherPort) < 2000) step();
  EXPECT_LE(received(kPlainPort) + received(2), 2000 + 2 * limits::kMaxRxBurst);
  EXPECT_EQ(packets_from(kCipherPort).size(), 4000U);
}

TEST_P(Lanes, EachOfManyHostsGetsItsOwnFrames) {
  constexpr size_t kHosts = 1000;  // more than a lane remembers at once
  const auto host = [](size_t i) { return fmt::format("10.1.{}.{}", 1 + i / 200, 1 + i % 200); };
  const auto mac = [](size_t i) {
    return Mac{2, 9, 0, 0, static_cast<uint8_t>(i >> 8), static_cast<uint8_t>(i)};
  };
  config.ports[kPlainPort].routes = {{*parse_prefix("10.1.0.0/16"), std::nullopt}};
  for (size_t i = 0; i < kHosts; ++i)
    config.ports[kPlainPort].neighbours.push_back({*parse_address(host(i)), mac(i)});
  start();
  for (size_t i = 0; i < 2 * kHosts; ++i) {
    offer(kCipherPort, from_peer(Ip{"10.2.0.2", host(i % kHosts)}.sized(60), i + 1));
  }
  const std::vector<Data> frames = frames_from(kPlainPort);
  ASSERT_EQ(frames.size(), 2 * kHosts);
  for (size_t i = 0; i < frames.size(); ++i)
    ASSERT_EQ(load_native<Mac>(frames[i].data()), mac(i % kHosts));
}

TEST_P(Lanes, StoppingSendsWhatWasTakenIn) {
  add_tunnel(host_behind(1));
  start(2);
  for (size_t i = 0; i < 40; ++i) offer(kPlainPort, Ip{"10.1.0.2", host_behind(i % 2)}.sized(60));
  gateway->lanes()[0]->step(now);
  gateway->stop();
  for (const auto& lane : gateway->lanes()) {
    EXPECT_EQ(lane->stats().ports[kCipherPort].sent.value(), 20U);
  }
}

TEST_P(Lanes, DamagedFramesAreAllAccountedForAndNoneCrossesInTheClear) {
  start(2);
  const std::array<Data, 3> sound{outward.sized(90), from_peer(inward.sized(90), 1),
                                  Ip{"10.1.0.2", "10.1.0.1", 1}.around(echo(8, Data(40)))};
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    const Data dice = noise(4, seed);
    Data packet = sound[seed % sound.size()];
    packet[dice[0] % 40] = dice[1];
    store_be16(&packet[10], 0);
    store_be16(&packet[10], internet_checksum(part(packet, 0, size_t{4} * (packet[0] & 15))));
    if (dice[2] < 40) packet.resize(dice[2]);
    offer(kPorts[dice[3] % 2], packet, dice[3] / 2 % 2);
  }
  const std::vector<Data> sent = packets_from(kCipherPort);
  EXPECT_GT(sent.size(), 100U);
  for (const Data& outer : sent) {
    const bool quotes_the_peer = outer[9] == 1 && part(outer, 44, 4) == address("192.0.2.1");
    ASSERT_TRUE(quotes_the_peer || !opened_by_peer(outer).empty());
  }
}

INSTANTIATE_TEST_SUITE_P(Engines, Lanes,
                         testing::Values("cpu", "cpu_workers", "gpu", "auto", "auto_on_host"),
                         EngineTest::name);

}  // namespace
}  // namespace warpseal::test
