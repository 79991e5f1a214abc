#include "daemon/monitoring/metrics.h"

#include <prometheus/text_serializer.h>

#include "common/file.h"
#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using testing::HasSubstr;

class MetricsPage : public GatewayTest {
 protected:
  static std::string page(const Metrics& metrics) {
    return prometheus::TextSerializer().Serialize(metrics.Collect());
  }
  static void expect_lines(const Metrics& metrics, std::initializer_list<std::string> lines) {
    for (const std::string& line : lines) EXPECT_THAT(page(metrics), HasSubstr('\n' + line + '\n'));
  }

  ControlCounters control;
};

TEST_P(MetricsPage, StartsAtZeroAndCountsTraffic) {
  start(2);
  Metrics metrics(*gateway, control, now);
  expect_lines(metrics, {R"(warpseal_tunnel_up{tunnel="tunnel-0"} 1)",
                         R"(warpseal_tunnel_bytes_total{tunnel="tunnel-0",direction="decrypt"} 0)",
                         R"(warpseal_drops_total{reason="replay",direction="decrypt"} 0)",
                         R"(warpseal_engine_packets_total{engine="cpu"} 0)",
                         R"(warpseal_engine_packets_total{engine="gpu"} 0)",
                         R"(warpseal_throughput_gbps{direction="encrypt"} 0)",
                         "warpseal_batch_duration_seconds_count 0"});

  for (int i = 0; i < 1000; ++i) offer(kPlainPort, outward.sized(1250));
  for (int i = 0; i < 2; ++i) offer(kCipherPort, from_peer(inward.sized(100), 1));
  settle();
  metrics.tick(now + std::chrono::seconds(2));
  expect_lines(metrics,
               {R"(warpseal_tunnel_packets_total{tunnel="tunnel-0",direction="encrypt"} 1000)",
                R"(warpseal_tunnel_bytes_total{tunnel="tunnel-0",direction="decrypt"} 100)",
                R"(warpseal_drops_total{reason="replay",direction="decrypt"} 1)",
                R"(warpseal_engine_packets_total{engine=")" + GetParam() + "\"} 1002",
                R"(warpseal_throughput_gbps{direction="encrypt"} 0.005)",
                "warpseal_batch_size_packets_sum 1002"});
}

TEST_P(MetricsPage, CountsEachPolicyUnderItsName) {
  config.policies.resize(1);
  config.policies[0].name = "no \"gre\"";
  config.policies[0].protocol = 47;
  start(2);
  const Metrics metrics(*gateway, control, now);
  offer(kPlainPort, Ip{"10.1.0.2", "10.2.0.2", 47}.sized(70));
  offer(kCipherPort, Ip{"10.9.0.2", "10.1.0.2"}.sized(80));
  settle();
  expect_lines(
      metrics,
      {R"(warpseal_policy_packets_total{policy="no \"gre\"",action="discard",direction="encrypt"} 1)",
       R"(warpseal_policy_bytes_total{policy="default",action="discard",direction="decrypt"} 80)",
       R"(warpseal_policy_packets_total{policy="default",action="discard",direction="encrypt"} 0)",
       R"(warpseal_tunnel_inner_mtu_bytes{tunnel="tunnel-0"} 1446)"});
}

TEST_P(MetricsPage, CountsKeysAndStalls) {
  add_tunnel("10.3.0.0/24", "seal-sha256");
  start();
  const Metrics metrics(*gateway, control, now);
  expect_lines(metrics, {"warpseal_keys_built_total 10",  // four SAs and six epochs
                         R"(warpseal_key_stalls_total{tunnel="tunnel-1",direction="decrypt"} 0)",
                         R"(warpseal_key_waiting_packets{direction="decrypt"} 0)"});
  EXPECT_THAT(page(metrics), testing::Not(HasSubstr("warpseal_key_build_seconds_total 0\n")));
  offer(kCipherPort, from_peer(Ip{"10.3.0.2", "10.1.0.2"}.sized(100), 1, 1));
  settle();
  expect_lines(metrics, {R"(warpseal_key_stalls_total{tunnel="tunnel-1",direction="decrypt"} 1)"});
}

TEST_P(MetricsPage, ATunnelsNameStaysText) {
  config.tunnels[0].name = "Zürich \"1\"}\\\nforged 1";
  start();
  expect_lines({*gateway, control, now},
               {R"(warpseal_tunnel_up{tunnel="Zürich \"1\"}\\\nforged 1"} 1)"});
}

TEST_P(MetricsPage, ATunnelWithNoNumbersLeftIsDown) {
  config.tunnels[0].esn = false;
  resume_after(0xffff'ffff, 0);
  start();
  expect_lines({*gateway, control, now}, {R"(warpseal_tunnel_up{tunnel="tunnel-0"} 0)"});
}

WARPSEAL_ON_EACH_ENGINE(MetricsPage);

using MetricsManual = MetricsPage;

TEST_P(MetricsManual, NamesEveryMetricAndDropReason) {
  start();
  const std::string manual = read_file(source_folder() / "docs/metrics.md", 1 << 20);
  for (const auto& family : Metrics(*gateway, control, now).Collect()) {
    EXPECT_THAT(manual, HasSubstr('`' + family.name));
  }
  for (const std::string_view reason : kDropNames) {
    EXPECT_THAT(manual, HasSubstr(fmt::format("`{}`", reason)));
  }
}

INSTANTIATE_TEST_SUITE_P(Engines, MetricsManual, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
