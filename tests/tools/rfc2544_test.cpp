// The search, against gateways and testers whose limits are known; and the tester's parts.
#include <gmock/gmock.h>

#include <set>

#include "tools/bench/rfc2544/duties.h"
#include "tools/bench/rfc2544/esp_sealer.h"
#include "tools/bench/rfc2544/memif_ring.h"
#include "tools/bench/rfc2544/procedure.h"
#include "tools/bench/rfc2544/stopwatch.h"
#include "tools/bench/rfc2544/time_left.h"

namespace warpseal::bench::rfc2544 {
namespace {

const FrameSizes kSmallest{"64", {64}};
constexpr double kLineAt10Gbps = 14'880'952;  // RFC 2544 appendix B has a thousandth, for 10 Mbps

RunTrial with_limits(double gateway, double tester = 1e12) {
  return [=](double asked) {
    const auto sent = static_cast<uint64_t>(std::min(asked, tester));
    const uint64_t received = std::min(sent, static_cast<uint64_t>(gateway));
    return Trial{asked, 1, sent, received, received};
  };
}

TEST(Rfc2544, FindsTheLimitFromBelowWithinItsResolution) {
  for (const double limit : {500.0, 40e3, 1.2e6, 7.77e6, 14.8e6}) {
    const Findings found = examine(kSmallest, 10, 0.01, with_limits(limit));
    EXPECT_LE(found.throughput.value().per_second(), limit);
    EXPECT_GE(found.throughput.value().per_second(), 0.985 * limit);
    EXPECT_FALSE(found.limited_by_tester);
    EXPECT_EQ(found.by_load.back().loss(), 0);
  }
}

TEST(Rfc2544, StepsDownUntilTwoLoadsLoseNothing) {
  std::vector<long> percent_lost;
  for (const Trial& trial : examine(kSmallest, 10, 0.01, with_limits(0.72 * kLineAt10Gbps)).by_load)
    percent_lost.push_back(std::lround(100 * trial.loss()));
  EXPECT_THAT(percent_lost, testing::ElementsAre(28, 20, 10, 0, 0));
}

TEST(Rfc2544, ClaimsNoMoreThanWasSent) {
  EXPECT_EQ(examine(kSmallest, 10, 0.01, with_limits(1e9)).throughput->sent, kLineAt10Gbps);
  const Findings found = examine(kSmallest, 10, 0.01, with_limits(1e9, 3e6));
  EXPECT_EQ(found.throughput->per_second(), 3e6);
  EXPECT_TRUE(found.limited_by_tester);
  EXPECT_FALSE(examine(kSmallest, 10, 0.01, with_limits(0)).throughput);
}

TEST(Rfc2544, RefusesTrialsThatProveNothing) {
  for (const Trial& trial :
       {Trial{1, 1, 0, 0, 0}, Trial{1, 1, 100, 100, 0}, Trial{1, 1, 100, 100, 101}}) {
    EXPECT_THROW(examine(kSmallest, 10, 0.01, [&](double) { return trial; }), std::runtime_error);
  }
}

TEST(Rfc2544, BothDirectionsCountTogether) {
  const auto counted = [](uint64_t decrypted) {
    return examine(kSmallest, 10, 0.01,
                   [=](double) { return Trial{1, 1, 100, 100, 50, {}, 50, decrypted}; });
  };
  EXPECT_TRUE(counted(50).throughput);
  EXPECT_THROW(counted(49), std::runtime_error);
  EXPECT_THROW(counted(51), std::runtime_error);
}

TEST(Rfc2544, TheEstimateOfTrialsLeftClosesIn) {
  for (const double limit : {3e6, 7.77e6, 14e6, 1e9}) {
    std::vector<double> estimates;
    examine(kSmallest, 10, 0.01, with_limits(limit), [&](double n) { estimates.push_back(n); });
    for (size_t i = 1; i < estimates.size(); ++i) {
      const auto left = static_cast<double>(estimates.size() - i);
      EXPECT_NEAR(estimates[i], left, left <= 3 ? 1 : 5) << limit << " at trial " << i;
    }
  }
}

TEST(Rfc2544, TheTimeLeftLearnsFromTheTrialsSoFar) {
  TimeLeft left(3, 10);
  EXPECT_EQ(left.describe(8), "size 1 of 3, about 4 min left");
  for (int i = 0; i < 5; ++i) left.note_trial(12);
  left.note_size_done();
  EXPECT_EQ(left.describe(2), "size 2 of 3, about 84 s left");
}

TEST(Rfc2544, EachQueueHasOneThreadAndTheEspSenderItsOwn) {
  for (const size_t threads : {1, 4, 8, 64}) {
    std::set<std::tuple<Direction, bool, uint16_t>> seen;
    const auto dealt = deal_duties({4, 1}, 4, threads);
    EXPECT_EQ(dealt.size(), std::min<size_t>(threads, 13));
    for (const std::vector<Duty>& own : dealt) {
      for (const Duty& duty : own) {
        EXPECT_TRUE(seen.emplace(duty.direction, duty.sends, duty.queue).second);
        const bool sends_esp = duty.sends && duty.direction == Direction::kInbound;
        EXPECT_TRUE(!sends_esp || threads == 1 || own.size() == 1);
      }
    }
    EXPECT_EQ(seen.size(), 13U);
  }
  EXPECT_EQ(deal_duties({1, 0}, 1, 8).size(), 2U);  // no core just for ARP
}

TEST(Rfc2544, ThreadsThatShareQueuesGiveEachQueueAnEqualRate) {
  for (const size_t threads : {1, 3, 4, 11}) {
    ByDirection<std::array<double, 4>> sent{};
    for (const std::vector<Duty>& own : share_duties({4, 1}, 4, threads)) {
      EXPECT_EQ(std::ranges::count(own, false, &Duty::sends), 8);
      for (const Duty& duty : own) sent[duty.direction][duty.queue] += duty.sends ? duty.share : 0;
    }
    EXPECT_THAT(sent.outbound, testing::Each(testing::DoubleEq(0.25)));
    EXPECT_THAT(sent.inbound, testing::ElementsAre(testing::DoubleNear(1, 1e-9), 0, 0, 0));
  }
}

TEST(Rfc2544, AMemifRingReturnsSlotsInOrderWhicheverThreadFinishesFirst) {
  struct {
    MemifRing::Header header{};
    std::array<MemifRing::Slot, 8> slots{};
  } shared;
  MemifRing ring(shared.header, shared.slots.size());
  const auto claim = [&](size_t most) { return ring.claim(most, [](size_t /*count*/) {}); };
  for (size_t lap = 0; lap < 10'000; ++lap) {  // the 16-bit places wrap
    const uint16_t tail = shared.header.tail;
    ASSERT_EQ(claim(1).count, 0);
    shared.header.head += 7;
    const MemifRing::Claim first = claim(4);
    const MemifRing::Claim second = claim(4);
    ASSERT_EQ(second.count, 3);
    ASSERT_EQ(&ring[second.first], &shared.slots[(tail + 4) % 8]);
    ring.finish(second);
    ASSERT_EQ(shared.header.tail, tail);
    ring.finish(first);
    ASSERT_EQ(shared.header.tail, shared.header.head);
  }
}

TEST(Rfc2544, TheStopwatchPairsFramesAcrossBursts) {
  using std::chrono::microseconds;
  const Instant start = Clock::now();
  Stopwatch watch(300'000);  // times every third
  watch.note_sent(4, start);
  watch.note_sent(3, start + microseconds(10));
  watch.note_received(2, start + microseconds(15));
  watch.note_received(5, start + microseconds(40));
  std::vector<Duration> all;
  watch.add_latencies_to(all);
  EXPECT_THAT(all, testing::ElementsAre(microseconds(15), microseconds(40), microseconds(30)));
}

TEST(Rfc2544, SealedPacketsAreAuthenticUnderAnySequenceNumber) {
  for (const char* suite : {"aes128gcm16", "seedgcm16", "chacha20poly1305", "aes128-sha256"}) {
    for (const bool esn : {true, false}) {
      TunnelConfig tunnel;
      tunnel.local = *parse_address("198.18.255.1");
      tunnel.remote = parse_address("198.18.255.2");
      tunnel.suite = find_suite(suite);
      tunnel.esn = esn;
      tunnel.encapsulation.in_udp = !esn;
      const SaConfig& sa =
          tunnel.inbound.emplace_back(SaConfig{0x2001, SecretBytes(tunnel.suite->key_bytes(), 7),
                                               SecretBytes(tunnel.suite->auth_key_bytes(), 9)});
      ReferenceEsp peer(suite, sa.key, sa.auth_key, sa.spi, esn);
      const std::vector<uint8_t> inner(101, 0x45);
      EspSealer sealer(tunnel, inner);
      std::vector<uint8_t> outer(sealer.size());
      for (const uint64_t sequence : {1UL, 2UL, 0xffff'ffffUL, 1UL << 32, ~0UL, 3UL}) {
        sealer.write(outer.data(), sequence);
        const ConstBytes esp = ConstBytes(outer).subspan(esn ? 20 : 28);
        EXPECT_EQ(load_be32(&esp[4]), static_cast<uint32_t>(sequence));
        EXPECT_EQ(peer.open(esp, sequence >> 32), peer.with_trailer(inner, 4)) << suite;
      }
    }
  }
}

}  // namespace
}  // namespace warpseal::bench::rfc2544
