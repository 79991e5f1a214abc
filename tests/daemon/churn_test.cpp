// Lanes on their own threads, while the supervisor changes all that it can.
#include "tests/support/negotiated_fixture.h"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateBenignRaceSized(const char* file, int line, const volatile void* memory,
                                        size_t size, const char* why);
#endif

namespace warpseal::test {
namespace {

using Churn = NegotiatedTest;

TEST_P(Churn, ANumberedStreamCrossesRekeysAndReloadsWholeAndInOrder) {
  constexpr uint32_t kRounds = 200;
  constexpr uint64_t kEach = 40;
  config.allow_research_ciphers = true;
  config.tunnels[0].epoch_bytes = 32 << 20;
  start(2);
  const auto child_of = [](uint32_t round) {
    return Child{0x100 + round, 0, round % 4 == 3 ? "seal-sha256" : "aes128gcm16", 1};
  };
  add_policy(1, subnet("10.1.0.0/16"), subnet("10.2.0.0/24"));
  add(child_of(0));
#ifdef __SANITIZE_THREAD__
  const Bytes packets = gateway->pool().memory();
  AnnotateBenignRaceSized(__FILE__, __LINE__, packets.data(), packets.size(),
                          "handed over by DPDK");
#endif
  gateway->start_lanes();

  for (uint32_t round = 0; round < kRounds; ++round) {
    for (uint64_t i = 0; i < kEach; ++i) {
      offer(kPlainPort, outward.sized(200, i));
      offer(kCipherPort, sealed(child_of(round), inward.sized(200, i), i + 1));
      if (i == 10) add(child_of(round + 1));
      if (i == 20) remove(child_of(round), Direction::kOutbound);
      if (i == 30 && round % 10 == 0) {
        config.tunnels[0].encapsulation.dscp = round % 20 == 0 ? std::optional(1) : std::nullopt;
        gateway->reload(config, Gateway::Compiled(config), Clock::now());
      }
    }
    const std::vector<Data> sent = await_packets(kCipherPort, kEach);
    const std::vector<Data> delivered = await_packets(kPlainPort, kEach);
    ASSERT_EQ(sent.size() + delivered.size(), 2 * kEach);
    for (uint64_t i = 0; i < kEach; ++i) {
      const Child child = child_of(load_be32(&sent[i][20]) - 0x100);
      ASSERT_EQ(opened(child, sent[i]), forwarded(outward.sized(200, i)));
      ASSERT_EQ(delivered[i], forwarded(inward.sized(200, i)));
    }
    remove(child_of(round), Direction::kInbound);
  }
  EXPECT_EQ(tunnel_report().traffic.outbound.packets, kRounds * kEach);
  EXPECT_EQ(tunnel_report().traffic.inbound.packets, kRounds * kEach);
  gateway->stop();
}

WARPSEAL_ON_EACH_ENGINE(Churn);

}  // namespace
}  // namespace warpseal::test
