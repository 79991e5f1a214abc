// The rules that a NIC gets for the inbound SAs.
#include <poll.h>

#include "pipeline/engine/cpu_engine.h"
#include "tests/support/log_capture.h"
#include "tests/support/negotiated_fixture.h"
#include "tests/support/nic_stand_in.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::UnorderedElementsAre;

// A base, so that these outlive the gateway.
struct WithNic {
  NicStandIn nic;
  LogCapture log;
  std::unique_ptr<Engine> larger_engine;
};

class Steering : protected WithNic, public NegotiatedTest {
 protected:
  void TearDown() override {
    NegotiatedTest::TearDown();
    gateway.reset();
    EXPECT_THAT(nic.rules, IsEmpty());
  }

  // Tunnels 1 to `count`, with static keys.
  void add_tunnels(size_t count) {
    for (size_t n = 1; n <= count; ++n)
      add_tunnel(fmt::format("10.{}.{}.0/24", 3 + n / 256, n % 256));
  }
  std::vector<EspRule> rules() {
    do {
      gateway->supervisor().bell().reset();
      gateway->tick(now);
    } while (wants_a_tick());
    return {nic.rules.begin(), nic.rules.end()};
  }
  bool wants_a_tick() {
    pollfd bell{gateway->supervisor().bell().descriptor(), POLLIN, 0};
    return poll(&bell, 1, 0) == 1;
  }
  void reload() { gateway->reload(config, Gateway::Compiled(config), now); }
  // Through the queue that the tunnel's rule names, or else queue 0.
  void expect_delivery(size_t tunnel, uint64_t sequence) {
    const auto rule = std::ranges::find(nic.rules, 0x2000 + tunnel, &EspRule::spi);
    const Data inner = Ip{fmt::format("10.3.{}.2", tunnel), "10.1.0.2"}.sized(80);
    offer(kCipherPort, from_peer(inner, sequence, tunnel),
          rule != nic.rules.end() ? rule->queue : 0);
    EXPECT_THAT(packets_from(kPlainPort), ElementsAre(forwarded(inner)));
  }
  uint64_t handoffs() const {
    uint64_t sum = 0;
    for (const auto& lane : gateway->lanes()) sum += lane->activity().from_handoff.value();
    return sum;
  }
};

TEST_P(Steering, EachSasEspArrivesOnItsOwnLane) {
  add_tunnels(6);
  start(3);
  ASSERT_THAT(nic.rules, SizeIs(6));  // before the first packet, without a tick
  for (size_t tunnel = 1; tunnel <= 6; ++tunnel) expect_delivery(tunnel, 1);
  EXPECT_EQ(handoffs(), 0U);
  EXPECT_THAT(log.lines_with("SPI"), ElementsAre(HasSubstr("cipher port: steering ESP")));
}

TEST_P(Steering, RulesNameTheIpVersionAndTheEncapsulation) {
  add_ipv6();
  add_tunnels(5);
  for (const size_t n : {2, 4, 5}) config.tunnels[n].encapsulation.in_udp = true;
  config.tunnels[5].encapsulation.local_port = 4501;
  for (const size_t n : {3, 4}) {
    config.tunnels[n].local = *parse_address("2001:db8::1");
    config.tunnels[n].remote = parse_address("2001:db8::2");
  }
  start(2);
  EXPECT_THAT(rules(), UnorderedElementsAre(
                           EspRule{0x2001, false, false, 1}, EspRule{0x2002, false, true, 0},
                           EspRule{0x2003, true, false, 1}, EspRule{0x2004, true, true, 0}));
}

TEST_P(Steering, ALaneThatPollsNoQueueGetsNoRule) {
  add_tunnels(3);
  config.ports[kCipherPort].queues = 2;
  start(3);
  EXPECT_THAT(rules(), UnorderedElementsAre(EspRule{0x2001, false, false, 1},
                                            EspRule{0x2003, false, false, 0}));
  expect_delivery(2, 1);
}

TEST_P(Steering, OneLaneNeedsNoRule) {
  add_tunnels(1);
  start(1);
  EXPECT_THAT(rules(), IsEmpty());
  EXPECT_EQ(nic.validations, 0U);
}

TEST_P(Steering, RulesFollowRekeysMovesAndDeletions) {
  start(2);
  add({0x100});
  EXPECT_THAT(rules(), ElementsAre(EspRule{0x100, false, false, 0}));
  Child next{0x101};
  add(next);
  remove({0x100}, Direction::kInbound, 2s);
  EXPECT_THAT(rules(), SizeIs(2));
  pass(3s);
  EXPECT_THAT(rules(), ElementsAre(EspRule{0x101, false, false, 0}));
  next.ends.in_udp = true;
  manage([&](NegotiatedSas& sas) { sas.update(next.id(Direction::kInbound), next.ends); });
  EXPECT_THAT(rules(), ElementsAre(EspRule{0x101, false, true, 0}));
  remove(next, Direction::kInbound);
  EXPECT_THAT(rules(), IsEmpty());
}

TEST_P(Steering, AReloadTouchesOnlyTheRulesThatChange) {
  add_tunnels(4);
  start(2);
  config.tunnels[2].inbound[0].key[0] ^= 1;  // a new SA under the same SPI
  config.tunnels[3].inbound[0].spi = 0x3003;
  config.tunnels.pop_back();
  reload();
  EXPECT_THAT(rules(), UnorderedElementsAre(EspRule{0x2001, false, false, 1},
                                            EspRule{0x2002, false, false, 0},
                                            EspRule{0x3003, false, false, 1}));
  EXPECT_EQ(nic.validations, 5U);
}

TEST_P(Steering, ADeviceThatRefusesIsAskedOnceAndTrafficCrosses) {
  nic.accepts = [](const EspRule&) { return false; };
  add_tunnels(4);
  start(2);
  add({0x100});
  EXPECT_THAT(rules(), IsEmpty());
  for (size_t tunnel = 1; tunnel <= 4; ++tunnel) expect_delivery(tunnel, 1);
  EXPECT_EQ(nic.validations, 1U);
  EXPECT_THAT(log.lines_with("SPI"),
              ElementsAre(HasSubstr("refuses to steer ESP in IPv4 by SPI (unsupported item)")));
}

TEST_P(Steering, ARefusedKindLeavesTheOthersSteered) {
  nic.accepts = [](const EspRule& rule) { return rule.in_udp; };
  add_tunnels(2);
  config.tunnels[2].encapsulation.in_udp = true;
  start(2);
  EXPECT_THAT(rules(), ElementsAre(EspRule{0x2002, false, true, 0}));
}

TEST_P(Steering, AFullDeviceTakesAWaitingSaWhenARuleEnds) {
  nic.capacity = 2;
  add_tunnels(4);
  start(2);
  EXPECT_THAT(rules(), SizeIs(2));
  config.tunnels.erase(config.tunnels.begin() + 1);
  reload();
  EXPECT_THAT(rules(), UnorderedElementsAre(EspRule{0x2002, false, false, 0},
                                            EspRule{0x2003, false, false, 1}));
  EXPECT_THAT(log.lines_with("refuses"), ElementsAre(HasSubstr("(table is full), with 2 rules")));
}

TEST_P(Steering, SasPastTheLimitWaitForARule) {
  config.key_slots = 2 * limits::kSteeringRules;
  larger_engine = make_cpu_engine(*config.key_slots);
  start_with(*larger_engine, 2);
  constexpr auto kLast = static_cast<uint32_t>(0x100 + limits::kSteeringRules);
  for (uint32_t spi = 0x100; spi <= kLast; ++spi) add({spi}, Direction::kInbound);
  EXPECT_THAT(rules(), SizeIs(1024));
  remove({0x100}, Direction::kInbound);
  EXPECT_THAT(rules(), testing::AllOf(SizeIs(1024), Contains(EspRule{kLast, false, false, 0})));
  EXPECT_THAT(log.lines_with("at most 1024"), SizeIs(1));
}

TEST_P(Steering, ASlowDeviceHoldsTheSupervisorForOneRuleAtATime) {
  start(2);
  nic.time_per_rule = 5ms;
  for (uint32_t spi = 0x100; spi < 0x104; ++spi) add({spi}, Direction::kInbound);
  gateway->tick(now);
  EXPECT_THAT(nic.rules, SizeIs(1));
  EXPECT_THAT(rules(), SizeIs(4));
}

INSTANTIATE_TEST_SUITE_P(Engines, Steering, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
