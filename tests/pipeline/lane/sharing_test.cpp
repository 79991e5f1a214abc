// One SA on several lanes. The first tunnel's outbound SA is lane 0's, and its inbound SA lane 2's,
// which polls the cipher port's queue 0.
#include <random>

#include "tests/support/negotiated_fixture.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;

class Sharing : public NegotiatedTest {
 protected:
  static constexpr size_t kLanes = 3;
  static constexpr size_t kPackets = 900;

  Sharing() {
    config.tunnels.clear();
    add_tunnel("10.2.0.0/24");
    config.allow_research_ciphers = true;
    config.scheduler.batch_packets = 64;
  }

  Lane& lane(size_t index) { return *gateway->lanes()[index]; }
  uint64_t helped(Direction direction) {
    return lane(1).activity().shared[direction].value() +
           lane(direction == Direction::kOutbound ? 2 : 0).activity().shared[direction].value();
  }
  uint64_t received_by(size_t index) {
    return lane(index).stats().ports[kCipherPort].received.value();
  }
  // In an order that lets each lane fall behind now and then.
  void run_unevenly() {
    for (int turn = 0; turn < 200; ++turn) {
      Lane& next = lane(random_() % kLanes);
      for (size_t steps = 1 + random_() % 4; steps > 0; --steps) next.step(now += 1us);
    }
  }

  // The flows differ in their lengths, by queue. Lane 0 starts late.
  void check_outbound(const Ip& hosts) {
    for (size_t i = 0; i < kPackets; ++i) {
      offer(kPlainPort, hosts.sized(100 + i % kLanes, i / kLanes), i % kLanes);
    }
    fall_behind();
    std::array<size_t, kLanes> next{};
    const std::vector<Data> sent = packets_from(kCipherPort);
    for (size_t i = 0; i < sent.size(); ++i) {
      const size_t esp_at =
          (sent[i][0] == 0x45 ? 20 : 40) + (outer_from_peer.protocol == 17 ? 8 : 0);
      ASSERT_EQ(load_be32(&sent[i][esp_at + 4]), i + 1);
      const Data inner = opened_by_peer(sent[i]);
      const size_t queue = inner.size() - 100;
      ASSERT_EQ(inner, forwarded(hosts.sized(inner.size(), next.at(queue)++)));
      if (esp_at == 48) {
        ASSERT_EQ(part(sent[i], 40), part(Ip{"2001:db8::1", "2001:db8::2"}.around_checked(
                                              udp(4500, 4500, part(sent[i], 48))),
                                          40));
      }
    }
    EXPECT_THAT(next, testing::Each(kPackets / kLanes));
    EXPECT_GT(helped(Direction::kOutbound), 0U);
    EXPECT_EQ(tunnel_report().traffic.outbound.bytes, kPackets * 101);
  }
  void fall_behind() {
    for (int i = 0; i < 8; ++i) lane(1 + i % 2).step(now);
    run_unevenly();
  }

  void offer_esp(const Ip& hosts, size_t first, size_t count, size_t queue = 0) {
    ReferenceEsp peer = reference_for(0, kCipherPort);
    for (size_t i = first; i < first + count; ++i) {
      const Data text = peer.with_trailer(hosts.sized(100, i), hosts.is_ipv6() ? 41 : 4);
      offer(kCipherPort, outer_around(peer.seal(text, i, Epoch{7, i / 200}.iv(i % 200))), queue);
    }
  }
  void expect_inbound(const Ip& hosts, size_t first, size_t count) {
    run_unevenly();
    const std::vector<Data> sent = packets_from(kPlainPort);
    ASSERT_EQ(sent.size(), count);
    for (size_t i = 0; i < count; ++i) ASSERT_EQ(sent[i], forwarded(hosts.sized(100, first + i)));
  }
  // It leaves the SA shared, after packet kPackets.
  void check_inbound(const Ip& hosts) {
    settle();
    offer_esp(hosts, 1, 1);
    expect_inbound(hosts, 1, 1);
    std::this_thread::sleep_for(config.tunnels[0].suite->has_epochs() ? 50ms : 0ms);
    offer_esp(hosts, 2, kPackets - 1);
    // An engine with threads of its own has to finish some before the lane knows the SA.
    while (received_by(2) < kPackets &&
           gateway->lanes()[2]->stats().ports[kPlainPort].sent.value() < 128) {
      const uint64_t before = received_by(2);
      lane(2).step(now);
      if (received_by(2) != before) std::this_thread::sleep_for(20ms);
    }
    expect_inbound(hosts, 2, kPackets - 1);
    EXPECT_GT(helped(Direction::kInbound), 0U);
    EXPECT_EQ(tunnel_report().traffic.inbound.bytes, kPackets * 100);
  }

  std::mt19937 random_{7};  // NOLINT(cert-msc51-cpp): failures should repeat
};

TEST_P(Sharing, EverySuiteUsesSeveralLanesInBothDirections) {
  for (const Suite& suite : all_suites()) {
    SCOPED_TRACE(suite.name);
    TearDown();
    gateway.reset();
    config.dpdk.cores.clear();
    std::filesystem::remove_all(state.path() / "counters.json");
    config.tunnels.clear();
    add_tunnel("10.2.0.0/24", suite.name).epoch_bytes = 20000;
    start(kLanes);
    check_inbound(inward);
    check_outbound(outward);
    if (HasFailure()) return;
  }
}

TEST_P(Sharing, SoDoesIpv6InUdpOverIpv6) {
  add_ipv6();
  use_outer_ipv6();
  use_udp();
  start(kLanes);
  check_inbound(inward6);
  check_outbound(outward6);
}

TEST_P(Sharing, SoDoesLayer2) {
  config.ports[kPlainPort] = {};
  config.tunnels[0].local_subnets.clear();
  config.tunnels[0].remote_subnets.clear();
  config.tunnels[0].encapsulation.is_layer2 = true;
  start(kLanes);
  settle();
  const auto numbered = [](size_t i) { return frame(kPeerMac, kHostMac, 0x88b5, noise(60, i)); };
  const auto wrapped = [&](size_t i) { return hex("3000") + numbered(i); };
  for (size_t i = 0; i < kPackets; ++i) offer(kCipherPort, from_peer(wrapped(i), i + 1));
  run_unevenly();
  for (size_t i = 0; i < kPackets; ++i) offer_frame(kPlainPort, numbered(i), 1);
  fall_behind();
  const std::vector<Data> sent = packets_from(kCipherPort);
  const std::vector<Data> bridged = frames_from(kPlainPort);
  ASSERT_EQ(sent.size() + bridged.size(), 2 * kPackets);
  for (size_t i = 0; i < kPackets; ++i) {
    ASSERT_EQ(opened_by_peer(sent[i]), wrapped(i));
    ASSERT_EQ(bridged[i], numbered(i));
  }
  EXPECT_GT(helped(Direction::kOutbound), 0U);
}

TEST_P(Sharing, OutboundPacketsThatNeedTheOwnerKeepTheirPlace) {
  config.policies.emplace_back().name = "all";
  config.policies[0].action = Action::kProtect;
  start(kLanes);
  std::vector<Data> packets;
  for (size_t i = 0; i < kPackets; ++i) {
    const Data syn = Ip{"10.1.0.2", "10.2.0.2", 6}.around_checked(tcp(i, 80, 2));
    packets.push_back(i % 50 == 10 ? syn : outward.sized(i % 50 == 30 ? 1500 : 100, i));
    offer(kPlainPort, packets.back(), 1);
  }
  offer(kPlainPort, Ip{"10.1.0.2", "10.2.0.2", 17, 1}.sized(100), 1);
  fall_behind();
  const std::vector<Data> sent = packets_from(kCipherPort);
  auto next = sent.begin();
  for (size_t i = 0; i < kPackets; ++i) {
    const ptrdiff_t parts = packets[i].size() == 1500 ? 2 : 1;
    ASSERT_LE(parts, sent.end() - next);
    const Data outer = joined({next, next + parts});
    next += parts;
    ASSERT_EQ(sequence_of(outer), i + 1);
    ASSERT_EQ(opened_by_peer(outer), forwarded(packets[i]));
  }
  EXPECT_GT(helped(Direction::kOutbound), kPackets / 2);
  EXPECT_EQ(drops(), (Drops{{"ttl_expired", 1}}));
  uint64_t counted = 0;
  for (size_t i = 0; i < kLanes; ++i) {
    counted += gateway->snapshot()->spd->count(0, i, Direction::kOutbound).packets.value();
  }
  EXPECT_EQ(counted, kPackets + 1);
}

TEST_P(Sharing, AHardLifetimeHoldsToThePacket) {
  negotiate(config.tunnels[0]);
  start(kLanes);
  settle();
  Child child{0x100};
  child.lifetime.hard.volume.packets = 777;
  add(child);
  for (size_t i = 0; i < kPackets; ++i) offer(kCipherPort, sealed(child, inward.sized(100), i + 1));
  run_unevenly();
  for (size_t i = 0; i < kPackets; ++i) offer(kPlainPort, outward.sized(100), 1);
  fall_behind();
  EXPECT_EQ(packets_from(kCipherPort).size(), 777U);
  EXPECT_EQ(packets_from(kPlainPort).size(), 777U);
  EXPECT_EQ(drops(), (Drops{{"sa_expired", 2 * (kPackets - 777)}}));
  EXPECT_GT(helped(Direction::kOutbound), 0U);
}

TEST_P(Sharing, ADeletedSaKeepsItsKeyUntilItsBurstsHaveEnded) {
  negotiate(config.tunnels[0]);
  start(kLanes);
  const Child child{0x100};
  add(child);
  settle();
  const size_t free_slots = gateway->supervisor().free_key_slots();
  const auto run_and_reclaim = [&](std::initializer_list<size_t> lanes) {
    for (int i = 0; i < 20; ++i, std::this_thread::sleep_for(1ms)) {
      for (const size_t index : lanes) lane(index).step(now);
      gateway->tick(now);
    }
    return gateway->supervisor().free_key_slots() - free_slots;
  };

  // The last bursts wait for room at the cipher port.
  for (int i = 0; i < 3000; ++i) offer(kPlainPort, outward.sized(60), 1);
  run_and_reclaim({1, 1, 1, 1, 0});
  run_and_reclaim({1, 1, 1, 1, 0});
  for (int i = 0; i < 3000; ++i) offer(kPlainPort, outward.sized(60), 1);
  for (int i = 0; i < 3; ++i) run_and_reclaim({1, 1, 1, 1, 0});
  remove(child, Direction::kOutbound);
  EXPECT_EQ(run_and_reclaim({0, 1, 2}), 0U);
  EXPECT_EQ(packets_from(kCipherPort).size(), 6000U);
  EXPECT_EQ(run_and_reclaim({0, 1, 2}), 1U);

  // Lane 2 has posted bursts that nobody has claimed yet.
  pass(30ms);
  for (uint64_t i = 1; i <= 1920; ++i) offer(kCipherPort, sealed(child, inward.sized(60), i));
  for (; received_by(2) < 1920; std::this_thread::sleep_for(1ms)) lane(2).step(now);
  remove(child, Direction::kInbound);
  step();
  gateway->tick(now);
  EXPECT_EQ(gateway->supervisor().free_key_slots(), free_slots + 1);
  const size_t delivered = packets_from(kPlainPort).size();
  EXPECT_EQ(drops(), (Drops{{"unknown_spi", 1920 - delivered}}));
  EXPECT_EQ(run_and_reclaim({0, 1, 2}), 2U);
}

TEST_P(Sharing, AHelperThatStandsStillHoldsUpOnlyTheTunnelThatItHelps) {
  for (const char* subnet : {"10.3.0.0/24", "10.4.0.0/24", "10.5.0.0/24"}) add_tunnel(subnet);
  start(kLanes);
  for (size_t i = 0; i < kPackets; ++i) offer(kPlainPort, outward.sized(100), 1);
  for (int i = 0; i < 20; ++i) lane(1).step(now);
  const auto run_owner = [&] {
    for (int i = 0; i < 50; ++i, std::this_thread::sleep_for(1ms)) lane(0).step(now);
    return frames_so_far(kCipherPort);
  };
  const size_t handed_off = run_owner().size();
  ASSERT_LT(handed_off, kPackets / 2);
  offer(kPlainPort, outward.sized(100));
  offer(kPlainPort, Ip{"10.1.0.2", "10.5.0.2"}.sized(100));
  const std::vector<Data> passed = run_owner();
  ASSERT_EQ(passed.size(), 1U);
  EXPECT_EQ(load_be32(&passed[0][34]), 0x1003U);
  const std::vector<Data> rest = packets_from(kCipherPort);
  ASSERT_EQ(handed_off + rest.size(), kPackets + 1);
  for (size_t i = 0; i < rest.size(); ++i) ASSERT_EQ(sequence_of(rest[i]), handed_off + i + 1);
}

TEST_P(Sharing, AReplayIsRefusedWhicheverLaneDecryptsIt) {
  start(kLanes);
  check_inbound(inward);
  const uint64_t jobs = engine_packets();
  const uint64_t before = helped(Direction::kInbound);
  // Both copies are above the window when they arrive. The last five are not.
  for (int copy = 0; copy < 2; ++copy) offer_esp(inward, kPackets + 1, 64);
  offer_esp(inward, 1, 5);
  for (const size_t index : {2, 2, 0, 1}) lane(index).step(now);
  EXPECT_GT(helped(Direction::kInbound), before);
  expect_inbound(inward, kPackets + 1, 64);
  EXPECT_EQ(drops(), (Drops{{"replay", 69}}));
  EXPECT_EQ(engine_packets() - jobs, 128U);
}

TEST_P(Sharing, InboundPacketsThatNeedTheOwnerKeepTheirPlace) {
  start(kLanes);
  check_inbound(inward);
  std::vector<Data> expected;
  for (size_t i = 0; i < 500; ++i) {
    const Data syn = Ip{"10.2.0.2", "10.1.0.2", 6}.around_checked(tcp(i, 80, 2));
    const Data inner = i % 100 == 10 ? syn : inward.sized(100, i);
    Data outer = from_peer(inner, kPackets + 1 + i);
    if (i % 100 == 30) {
      Ip header = outer_from_peer;
      header.id = i;
      for (const Data& piece : in_fragments(header, part(outer, 20), {0, 64}))
        offer(kCipherPort, piece);
    } else if (i % 100 == 50) {
      outer.back() ^= 1;
      offer(kCipherPort, outer);
      continue;
    } else if (i % 100 == 70) {
      offer(kCipherPort, from_peer(Ip{"10.9.0.2", "10.1.0.2"}.sized(100), kPackets + 1 + i));
      continue;
    } else {
      offer(kCipherPort, outer);
    }
    expected.push_back(forwarded(inner));
  }
  const uint64_t before = helped(Direction::kInbound);
  run_unevenly();
  EXPECT_TRUE(packets_from(kPlainPort) == expected);
  EXPECT_GT(helped(Direction::kInbound), before);
  EXPECT_EQ(drops(), (Drops{{"auth_failed", 5}, {"selector_mismatch", 5}}));
}

TEST_P(Sharing, TheOwnerFollowsANatInTheMiddleOfABurst) {
  use_udp();
  start(kLanes);
  check_inbound(inward);
  offer_esp(inward, kPackets + 1, 100);
  peer_port = 4600;
  offer_esp(inward, kPackets + 101, 20);
  expect_inbound(inward, kPackets + 1, 120);
  EXPECT_EQ(load_be16(&through(kPlainPort, outward.sized(100))[22]), 4600);
}

TEST_P(Sharing, AQueueMovesToTheOwnerWhileItsLaneCannotKeepUp) {
  start(kLanes);
  settle();
  constexpr size_t kLanesQueue = 2;  // lane 0 polls it
  offer_esp(inward, 1, 3000, kLanesQueue);
  for (int i = 0; i < 40; ++i) {
    lane(0).step(now += 200us);
    for (int j = 0; j < 4; ++j, std::this_thread::sleep_for(200us)) lane(2 - j % 2).step(now);
  }
  expect_inbound(inward, 1, 3000);
  EXPECT_GT(received_by(2), 1000U);

  pass(1100ms);
  const uint64_t before = received_by(0);
  offer_esp(inward, 3001, 10, kLanesQueue);
  expect_inbound(inward, 3001, 10);
  EXPECT_EQ(received_by(0), before + 10);
}

TEST_P(Sharing, AMovedQueueThatOverflowsGoesBackToItsLane) {
  add_tunnel("10.3.0.0/24");
  start(kLanes);
  settle();
  offer_esp(inward, 1, 3000, 2);
  for (int i = 0; i < 40; ++i) {
    lane(0).step(now += 200us);
    for (int j = 0; j < 4; ++j, std::this_thread::sleep_for(200us)) lane(2 - j % 2).step(now);
  }
  expect_inbound(inward, 1, 3000);
  const uint64_t before = received_by(0);
  ASSERT_LT(before, 3000U);
  for (size_t i = 0; i < 60; ++i) {
    offer_esp(inward, 3001 + 60 * i, 60, 2);
    offer(kCipherPort, from_peer(Ip{"10.3.0.2", "10.1.0.2"}.sized(60), i + 1, 1), 2);
  }
  for (int i = 0; i < 40; ++i, now += 1ms, std::this_thread::sleep_for(200us)) step();
  EXPECT_GT(received_by(0), before);
  EXPECT_EQ(packets_from(kPlainPort).size(), 3660U);
}

TEST_P(Sharing, ALaneThatHelpsOutboundStillFinishesItsInboundBursts) {
  start(kLanes);
  check_inbound(inward);
  for (int i = 0; i < 3500; ++i) offer(kPlainPort, outward.sized(60), 2);
  offer_esp(inward, kPackets + 1, 128);
  // Lane 0 has no time to spare, and lane 1 stands still.
  for (int i = 0; i < 3500; ++i) offer(kPlainPort, outward.sized(60), 0);
  for (int i = 0; i < 40; ++i, std::this_thread::sleep_for(200us)) {
    for (const size_t index : {2, 0}) lane(index).step(now);
  }
  EXPECT_GT(helped(Direction::kOutbound), 0U);
  EXPECT_EQ(frames_so_far(kPlainPort).size(), 128U);
}

TEST_P(Sharing, ALatePacketDoesNotKeepAnEpochFromBeingBuilt) {
  config.tunnels.clear();
  add_tunnel("10.2.0.0/24", "seal-sha256").epoch_bytes = uint64_t{1} << 30;  // the fewest slots
  start(kLanes);
  check_inbound(inward);
  std::this_thread::sleep_for(50ms);
  ReferenceEsp peer = reference_for(0, kCipherPort);
  constexpr uint64_t kNewest = kPackets / 200;
  for (size_t i = 0; i < 640; ++i) {
    const uint64_t epoch = i % 64 == 63 ? kNewest : kNewest + i / 64;
    const Data text = peer.with_trailer(inward.sized(100, kPackets + 1 + i), 4);
    offer(kCipherPort,
          outer_around(peer.seal(text, kPackets + 1 + i, Epoch{7, epoch}.iv(200 + i))));
  }
  for (int i = 0; i < 10; ++i) lane(2).step(now);
  expect_inbound(inward, kPackets + 1, 640);
}

TEST_P(Sharing, ForgeriesStartNoSharing) {
  start(kLanes);
  settle();
  Data forged = from_peer(inward.sized(100), 1);
  forged.back() ^= 1;
  for (size_t i = 0; i < kPackets; ++i) offer(kCipherPort, forged);
  run_unevenly();
  EXPECT_EQ(drops(), (Drops{{"auth_failed", kPackets}}));
  EXPECT_EQ(helped(Direction::kInbound), 0U);
}

TEST_P(Sharing, LanesThatAreAllBusyKeepToTheirOwnSas) {
  for (const char* subnet : {"10.3.0.0/24", "10.4.0.0/24"}) add_tunnel(subnet);
  start(kLanes);
  settle();
  for (size_t tunnel = 0; tunnel < kLanes; ++tunnel) {
    const Data inner = Ip{fmt::format("10.{}.0.2", 2 + tunnel), "10.1.0.2"}.sized(100);
    for (size_t i = 1; i <= 640; ++i) offer(kCipherPort, from_peer(inner, i, tunnel), tunnel);
  }
  EXPECT_EQ(packets_from(kPlainPort).size(), kLanes * 640);
  for (size_t i = 0; i < kLanes; ++i) EXPECT_EQ(lane(i).activity().shared.inbound.value(), 0U);
}

TEST_P(Sharing, StoppingSendsTheBurstsThatAreUnderWay) {
  start(kLanes);
  check_inbound(inward);
  offer_esp(inward, kPackets + 1, 256);
  for (size_t i = 0; i < 640; ++i) offer(kPlainPort, outward.sized(100), 1);
  for (const size_t index : {2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1})
    lane(index).step(now);
  gateway->stop();
  EXPECT_EQ(packets_from(kCipherPort).size(), lane(1).stats().ports[kPlainPort].received.value());
}

// As when a stop has run out of time.
TEST_P(Sharing, AbandonedBurstsAreDroppedOnce) {
  if (GetParam() != "cpu") GTEST_SKIP() << "each step has to end the batch that it starts";
  start(kLanes);
  check_inbound(inward);
  const uint64_t jobs = engine_packets();
  offer_esp(inward, kPackets + 1, 256);
  for (int i = 0; i < 4; ++i) lane(2).step(now);
  // One burst is decrypted, and at least one is unclaimed.
  lane(0).step(now);
  for (const size_t index : {0, 1, 2}) lane(index).stop_receiving();
  for (const size_t index : {0, 1, 2}) lane(index).abandon();
  const size_t decrypted = engine_packets() - jobs;
  const size_t sent = packets_from(kPlainPort).size();
  EXPECT_GT(decrypted, 0U);
  EXPECT_LT(decrypted, 256U);
  EXPECT_EQ(drops(), (Drops{{"shutdown", 256 - sent}}));
}

WARPSEAL_ON_EACH_ENGINE(Sharing);

}  // namespace
}  // namespace warpseal::test
