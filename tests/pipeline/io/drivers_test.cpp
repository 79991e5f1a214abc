// What particular drivers need, by their source in DPDK 22.11.
#include <rte_timer.h>

#include "tests/support/gateway_fixture.h"
#include "tests/support/log_capture.h"
#include "tests/support/nic_stand_in.h"

namespace warpseal::test {
namespace {

class Drivers : public GatewayTest {
 protected:
  void TearDown() override {
    GatewayTest::TearDown();
    gateway.reset();
  }
  uint16_t id_of(PortId port) { return gateway->port(port).devices().front()->id(); }
  void raise(rte_eth_event_type event) const {
    for (const auto& [its, tell] : nic.listeners) {
      if (its == event) tell();
    }
  }

  NicStandIn nic;
};

TEST_P(Drivers, TheMtuLeavesRoomForTheTagsThatTheDriverDoesNotCount) {
  const auto device_mtu = [&](uint16_t counted, unsigned tags) {
    nic.counted_tags = counted;
    const RingPort wire(1, 64);
    const Port port({.device = wire.device(), .tags = tags}, 1);
    EXPECT_EQ(port.mtu(), 1500);
    return nic.mtus[port.devices().front()->id()];
  };
  EXPECT_EQ(device_mtu(0, 0), 1500);
  EXPECT_EQ(device_mtu(0, 1), 1504);  // ixgbe
  EXPECT_EQ(device_mtu(0, 2), 1508);
  EXPECT_EQ(device_mtu(1, 1), 1500);  // mlx5
  EXPECT_EQ(device_mtu(1, 2), 1504);
  EXPECT_EQ(device_mtu(2, 2), 1500);  // ice

  const LogCapture log;
  nic.max_mtu = 1500;
  EXPECT_EQ(device_mtu(0, 1), 1500);
  EXPECT_THAT(log.lines_with("set mtu = 1496"), testing::SizeIs(1));
}

TEST_P(Drivers, EachPortAsksForItsOwnTagsAndDropsAtAFullQueue) {
  config.ports[kCipherPort].links[0].vlan = {0, 20};
  start(2);
  EXPECT_EQ(nic.mtus[id_of(kPlainPort)], 1500);
  EXPECT_EQ(nic.mtus[id_of(kCipherPort)], 1504);
  EXPECT_TRUE(nic.drops_when_full[id_of(kCipherPort)]);
}

TEST_P(Drivers, MulticastGroupsAreListedAndFollowTheAddresses) {
  config.ports[kCipherPort].host_interface = "ws-cipher";
  start();
  EXPECT_THAT(nic.multicast_groups[id_of(kPlainPort)], testing::IsEmpty());
  EXPECT_THAT(nic.multicast_groups[id_of(kCipherPort)],
              testing::ElementsAre("01:00:5e:00:00:01", "01:00:5e:00:00:12"));
  const auto add = [&](const char* address) {
    gateway->change_network(kCipherPort, [&](Network& network) {
      network.add_address(parse_prefix(address).value_or(Prefix()), std::nullopt);
    });
  };
  add("2001:db8::12:3456/64");
  EXPECT_THAT(
      nic.multicast_groups[id_of(kCipherPort)],
      testing::IsSupersetOf({"33:33:00:00:00:01", "33:33:00:00:00:12", "33:33:ff:12:34:56"}));

  const LogCapture log;
  nic.max_groups = nic.multicast_groups[id_of(kCipherPort)].size();
  add("2001:db8::7/64");
  EXPECT_THAT(log.lines_with("trust on"), testing::SizeIs(1));
}

TEST_P(Drivers, AFailedRecoveryLosesThePort) {
  start();
  raise(RTE_ETH_EVENT_ERR_RECOVERING);
  EXPECT_NE(gateway->port(kPlainPort).read_link().status, LinkState::kRemoved);
  raise(RTE_ETH_EVENT_RECOVERY_FAILED);
  EXPECT_EQ(gateway->port(kPlainPort).read_link().status, LinkState::kRemoved);
}

// As ENA's does.
TEST_P(Drivers, AWatchdogOnADpdkTimerGetsToAskForAReset) {
  start();
  rte_timer_subsystem_init();
  std::function<void()> bark = [&] { raise(RTE_ETH_EVENT_INTR_RESET); };
  rte_timer watchdog{};
  rte_timer_init(&watchdog);
  rte_timer_reset_sync(
      &watchdog, 0, SINGLE, rte_lcore_id(),
      [](rte_timer* /*timer*/, void* action) { (*static_cast<std::function<void()>*>(action))(); },
      &bark);
  EXPECT_EQ(gateway->port(kPlainPort).read_link().status, LinkState::kRemoved);
  rte_timer_stop_sync(&watchdog);
  rte_timer_subsystem_finalize();
}

INSTANTIATE_TEST_SUITE_P(Engines, Drivers, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
