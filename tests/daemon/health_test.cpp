#include "daemon/monitoring/health.h"

#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using Probing = GatewayTest;

TEST_P(Probing, OneLaneThatStandsStillIsFoundOut) {
  start(2);
  Health health(*gateway);
  EXPECT_FALSE(health.is_ready(now));
  const auto run_for = [&](int seconds, size_t lanes) {
    for (int i = 0; i < seconds; ++i) {
      now += std::chrono::seconds(1);
      for (size_t lane = 0; lane < lanes; ++lane) gateway->lanes()[lane]->step(now);
      health.tick(now);
    }
  };
  run_for(20, 2);
  EXPECT_TRUE(health.is_ready(now));
  run_for(10, 1);
  EXPECT_FALSE(health.is_alive(now));
  run_for(1, 2);
  EXPECT_TRUE(health.is_ready(now));
}

INSTANTIATE_TEST_SUITE_P(Engines, Probing, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
