// Lanes on their own threads, while the supervisor changes all that it can.
#include "tests/support/negotiated_fixture.h"
#include "tests/support/thread_sanitizer.h"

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
  ignore_races_in(gateway->pool().memory());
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

// Each round's packets arrive all at once, so that the owners fall behind.
TEST_P(Churn, OneTunnelOnThreeLanesCrossesRekeysWholeAndInOrder) {
  constexpr size_t kLanes = 3;
  constexpr uint64_t kEach = 500;  // all fit the pending queue
  config.allow_research_ciphers = true;
  config.tunnels[0].epoch_bytes = 32 << 20;
  config.scheduler.batch_packets = limits::kBurst;  // or a GPU's bursts would never be full
  start(kLanes);
  const auto child_of = [](uint32_t round) {
    return Child{0x100 + round, 0, round % 4 == 3 ? "seal-sha256" : "aes128gcm16"};
  };
  const auto shared_by = [&](size_t lane, Direction direction) {
    return gateway->lanes()[lane]->activity().shared[direction].value();
  };
  const auto has_shared = [&] {
    return shared_by(1, Direction::kOutbound) + shared_by(2, Direction::kOutbound) != 0 &&
           shared_by(0, Direction::kInbound) + shared_by(1, Direction::kInbound) != 0;
  };
  const auto offer_at_once = [&](PortId port, const std::vector<Data>& packets, size_t queue) {
    std::vector<rte_mbuf*> buffers;
    for (const Data& packet : packets) {
      const Data bytes = frame(gateway->port(port).mac(), kHostMac, 0x0800, packet);
      std::ranges::copy(
          bytes, frame_of(buffers.emplace_back(gateway->pool().allocate(bytes.size()))).begin());
    }
    ASSERT_EQ(ports[port]->offer(queue, buffers), buffers.size());
  };
  add(child_of(0));
  ignore_races_in(gateway->pool().memory());
  gateway->start_lanes();

  for (uint32_t round = 0; round < 8 || !has_shared(); ++round) {
    ASSERT_LT(round, 400U) << "no lane ever helps";
    std::array<std::vector<Data>, kLanes> plain;
    std::vector<Data> esp;
    ReferenceEsp peer = child_of(round).peer(Direction::kInbound);
    for (uint64_t i = 0; i < kLanes * kEach; ++i) {
      plain[i % kLanes].push_back(outward.sized(100 + i % kLanes, i / kLanes));
      esp.push_back(
          outer_around(peer.seal(peer.with_trailer(inward.sized(100, i), 4), i + 1, {7, i})));
    }
    for (size_t queue = 0; queue < kLanes; ++queue) offer_at_once(kPlainPort, plain[queue], queue);
    offer_at_once(kCipherPort, esp, round % kLanes);
    add(child_of(round + 1));
    remove(child_of(round), Direction::kOutbound);

    std::array<size_t, kLanes> next{};
    std::map<uint32_t, uint32_t> last_sequence;
    std::map<uint32_t, ReferenceEsp> peers;
    for (const uint32_t one : {round, round + 1}) {
      peers.emplace(0x100 + one, child_of(one).peer(Direction::kOutbound));
    }
    for (const Data& outer : await_packets(kCipherPort, kLanes * kEach)) {
      const uint32_t spi = load_be32(&outer[20]);
      ASSERT_GT(sequence_of(outer), std::exchange(last_sequence[spi], sequence_of(outer)));
      const Data text = peers.at(spi).open(part(outer, 20)).value();
      const size_t queue = load_be16(&text[2]) - 100;
      ASSERT_EQ(part(text, 0, 100 + queue), forwarded(plain.at(queue).at(next[queue]++)));
    }
    ASSERT_THAT(next, testing::Each(kEach));
    const std::vector<Data> delivered = await_packets(kPlainPort, esp.size());
    ASSERT_EQ(delivered.size(), esp.size());
    for (size_t i = 0; i < esp.size(); ++i)
      ASSERT_EQ(delivered[i], forwarded(inward.sized(100, i)));
    remove(child_of(round), Direction::kInbound);
  }
  gateway->stop();
}

WARPSEAL_ON_EACH_ENGINE(Churn);

}  // namespace
}  // namespace warpseal::test
