// What NICs do and ring ports do not.
#include "tests/support/gateway_fixture.h"

// For drivers, whose header DPDK does not install.
extern "C" rte_eth_dev* rte_eth_dev_allocated(const char* name);
extern "C" int rte_eth_dev_callback_process(rte_eth_dev* device, rte_eth_event_type event,
                                            void* detail);

namespace warpseal::test {
namespace {

using Ports = GatewayTest;

TEST(ReceiveInSteps, AsksFor32AtATimeUntilTheQueueOrTheRoomEnds) {
  std::array<rte_mbuf, 200> packets{};
  for (const auto& [waiting, room, expected] : {std::array<size_t, 3>{0, 64, 0},
                                                {5, 64, 5},
                                                {64, 512, 64},
                                                {70, 512, 70},
                                                {200, 100, 96}}) {
    std::vector<rte_mbuf*> places(room);
    size_t taken = 0;
    const size_t most = waiting;
    const Burst received = receive_in_steps(places, [&](Burst part) {
      EXPECT_EQ(part.size(), 32);
      const size_t count = std::min(part.size(), most - taken);
      for (rte_mbuf*& place : part.first(count)) place = &packets.at(taken++);
      return count;
    });
    ASSERT_EQ(received.size(), expected);
    for (size_t i = 0; i < expected; ++i) EXPECT_EQ(received[i], &packets.at(i));
  }
}

TEST_P(Ports, OneThatIsRemovedOrNeedsAResetIsLost) {
  start();
  for (const PortId port : kPorts) {
    rte_eth_dev* device = rte_eth_dev_allocated(ports[port]->device().c_str());
    rte_eth_dev_callback_process(device, RTE_ETH_EVENT_INTR_LSC, nullptr);
    EXPECT_FALSE(gateway->port(port).is_lost());
    rte_eth_dev_callback_process(
        device, port == kPlainPort ? RTE_ETH_EVENT_INTR_RMV : RTE_ETH_EVENT_INTR_RESET, nullptr);
    EXPECT_TRUE(gateway->port(port).is_lost());
  }
}

TEST_P(Ports, OneThatKeepsWhatItHasSentHoldsNoLargeBuffer) {
  start();
  constexpr uint16_t kDatagrams = 2 * limits::kLargeBuffers;
  for (uint16_t id = 1; id <= kDatagrams; ++id) {
    outer_from_peer.id = id;
    const Data esp = part(from_peer(inward.sized(2800), id), 20);
    for (const Data& one : in_fragments(outer_from_peer, esp, {0, 1448})) offer(kCipherPort, one);
    for (int i = 0; i < 4; ++i) step();
  }
  EXPECT_EQ(drops(), Drops{});
  EXPECT_THAT(frames_from(kPlainPort), testing::SizeIs(2 * kDatagrams));
}

TEST_P(Ports, AStalledQueueCostsOnlyWhatWaitedAndRecovers) {
  start();
  const Stats::PortCounters& plain = gateway->lanes()[0]->stats().ports[kPlainPort];
  constexpr uint64_t kOffered = 9000;
  // Nobody empties the cipher port, while the other direction goes on.
  for (uint64_t round = 1; round <= kOffered / 30; ++round, now += std::chrono::milliseconds(2)) {
    for (int i = 0; i < 30; ++i) offer(kPlainPort, outward.sized(60));
    offer(kCipherPort, from_peer(inward.sized(60), round));
    for (int i = 0; i < 10; ++i) step();
    ASSERT_EQ(plain.sent.value(), round);
  }
  const size_t sent = frames_from(kCipherPort).size();
  EXPECT_LT(sent, kOffered);
  EXPECT_EQ(drops(), (Drops{{"transmit_full", kOffered - sent}}));
  EXPECT_EQ(opened_by_peer(through(kPlainPort, outward.sized(70))), forwarded(outward.sized(70)));
}

INSTANTIATE_TEST_SUITE_P(Engines, Ports, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
