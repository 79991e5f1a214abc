// Dead hosts and sweeps must not keep the gateway from finding live hosts.
#include <set>

#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;

class NeighbourLimits : public GatewayTest {
 protected:
  NeighbourLimits() {
    config.ports[kPlainPort].links[0].addresses = {*parse_prefix("10.1.0.1/16")};
    config.ports[kPlainPort].routes = {{*parse_prefix("10.1.0.0/16"), std::nullopt}};
  }

  static std::string host(size_t number) {
    return fmt::format("10.1.{}.{}", 1 + number / 250, 1 + number % 250);
  }
  void send(const std::string& from, const std::string& to) {
    offer(kCipherPort, from_peer(Ip{from, to}.sized(60), ++sequence_));
  }
  // The live hosts answer what they are asked.
  void serve(const std::function<bool(const std::string&)>& is_live) {
    const Mac& own = gateway->port(kPlainPort).mac();
    for (int round = 0; round < 2; ++round) {
      for (const Data& sent : frames_from(kPlainPort)) {
        const bool is_arp = load_be16(&sent[12]) == 0x0806;
        const std::string to = to_string(Address::read(&sent[is_arp ? 38 : 30], false));
        ++(is_arp ? requests : delivered[to]);
        if (!is_arp || !is_live(to)) continue;
        offer_frame(kPlainPort,
                    frame(own, kHostMac, 0x0806, arp(2, kHostMac, to, own, "10.1.0.1")));
      }
    }
  }
  // 5,000 addresses a second for 4 s. Meanwhile 60 live hosts get so many packets, a second apart.
  void sweep_beside(const std::string& source, size_t packets_each) {
    start();
    constexpr size_t kFirstLive = 40'000;
    std::set<std::string> live;
    for (size_t round = 0; round < 400; ++round, now += 10ms) {
      for (size_t i = 0; i < 50; ++i) send("10.2.0.66", host(round * 50 + i));
      if (round >= 100 && round / 100 <= packets_each && round % 100 < 60) {
        send(source, *live.insert(host(kFirstLive + round % 100)).first);
      }
      serve([&](const std::string& to) { return live.contains(to); });
    }
    EXPECT_EQ(delivered.size(), 60U);
    EXPECT_LE(requests, 4 * 1024 + 60U);
  }

  size_t requests = 0;
  std::map<std::string, size_t> delivered;

 private:
  uint64_t sequence_ = 0;
};

TEST_P(NeighbourLimits, DeadHostsLeaveRoomForALiveHostsPackets) {
  start();
  for (size_t i = 0; i < 3000; ++i) send("10.2.0.2", host(i % 2));
  settle();
  for (int i = 0; i < 120; ++i) send("10.2.0.2", host(2));
  serve([](const std::string& to) { return to == host(2); });
  EXPECT_EQ(delivered[host(2)], 120U);
}

TEST_P(NeighbourLimits, ASweepCostsAnotherSourceNotEvenItsFirstPacket) {
  sweep_beside("10.2.0.2", 1);
}

TEST_P(NeighbourLimits, TheSourceOfASweepReachesLiveHostsAtItsSecondTry) {
  sweep_beside("10.2.0.66", 2);
}

TEST_P(NeighbourLimits, ASweepFromManySourcesIsRateLimitedToo) {
  start();
  for (size_t round = 0; round < 200; ++round, now += 10ms) {
    for (size_t i = 0; i < 50; ++i)
      send(fmt::format("10.2.0.{}", 1 + (round + 5 * i) % 250), host(round * 50 + i));
    serve([](const std::string&) { return false; });
  }
  EXPECT_GT(requests, 1024U);
  EXPECT_LE(requests, 2 * 1024U);
}

TEST_P(NeighbourLimits, ASweepThatAProxyAnswersDoesNotFillTheTable) {
  start();
  constexpr size_t kHosts = 34'000;
  for (size_t i = 0; i < kHosts; now += 5ms) {
    for (const size_t end = i + 100; i < end; ++i) send("10.2.0.66", host(i));
    serve([](const std::string&) { return true; });
  }
  EXPECT_EQ(delivered.size(), kHosts);
}

INSTANTIATE_TEST_SUITE_P(Engines, NeighbourLimits, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
