// Lanes and key workers together, on the suites with epochs.
#include <shared_mutex>

#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using testing::IsEmpty;

// Passes everything on, but holds up the key workers while a test has its gate.
class GatedEngine final : public Engine {
 public:
  explicit GatedEngine(Engine& inner) : inner_(inner) {}

  EngineKind kind() const override { return inner_.kind(); }
  std::string description() const override { return inner_.description(); }
  QueueShape preferred_shape() const override { return inner_.preferred_shape(); }
  std::unique_ptr<Attachment> attach(Bytes memory) override { return inner_.attach(memory); }
  std::unique_ptr<EngineQueue> make_queue(const QueueShape& shape) override {
    return inner_.make_queue(shape);
  }
  void load_keys(std::span<const KeyLoad> loads) override {
    const std::shared_lock passing(gate);
    inner_.load_keys(loads);
  }
  void wipe_key(KeySlot slot) override { inner_.wipe_key(slot); }

  std::shared_mutex gate;

 private:
  Engine& inner_;
};

class Epochs : public GatewayTest {
 protected:
  static constexpr size_t kSize = 1024;
  static constexpr size_t kPacketsEach = 4;

  Epochs() {
    config.tunnels.clear();
    add_tunnel("10.2.0.0/24", "seal-sha256").epoch_bytes = kPacketsEach * kSize;
  }
  void TearDown() override {
    GatewayTest::TearDown();
    gateway.reset();
  }

  static Iv iv_of(const Data& outer) { return {load_be64(&outer[28]), load_be64(&outer[36])}; }

  Data in_epoch(Epoch epoch, uint64_t sequence) const {
    ReferenceEsp peer = reference_for(0, kCipherPort);
    return outer_from_peer.around(peer.seal(peer.with_trailer(inward.sized(kSize, sequence), 4),
                                            sequence, epoch.iv(sequence % kPacketsEach)));
  }
  void receive(uint64_t first, uint64_t count) {
    for (uint64_t n = first; n < first + count; ++n)
      offer(kCipherPort, in_epoch({7, n / kPacketsEach}, n + 1));
  }
  void send(uint64_t first, uint64_t count) {
    for (uint64_t n = first; n < first + count; ++n) offer(kPlainPort, outward.sized(kSize, n));
  }

  void expect_received(uint64_t first, uint64_t count) {
    const std::vector<Data> delivered = packets_from(kPlainPort);
    ASSERT_EQ(delivered.size(), count);
    for (uint64_t i = 0; i < count; ++i) {
      ASSERT_EQ(delivered[i], forwarded(inward.sized(kSize, first + i + 1)));
    }
  }
  void expect_sent(uint64_t first, uint64_t count) {
    const std::vector<Data> sent = packets_from(kCipherPort);
    ASSERT_EQ(sent.size(), count);
    for (uint64_t n = first; n < first + count; ++n) {
      const Data& outer = sent[n - first];
      ASSERT_EQ(sequence_of(outer), n + 1);
      ASSERT_EQ(iv_of(outer).low, n / kPacketsEach << 24 | n % kPacketsEach);
      ASSERT_EQ(opened_by_peer(outer), forwarded(outward.sized(kSize, n)));
    }
  }

  void cross_a_thousand() {
    start();
    constexpr size_t kAtOnce = 1001;
    for (size_t first = 0; first < kPacketsEach * kAtOnce; first += kAtOnce) {
      send(first, kAtOnce);
      receive(first, kAtOnce);
      expect_sent(first, kAtOnce);
      expect_received(first, kAtOnce);
    }
    EXPECT_THAT(drops(), IsEmpty());
  }

  template <class Condition>
  void step_until(const Condition& holds) {
    const Instant deadline = Clock::now() + std::chrono::minutes(1);
    for (; !holds(); step()) ASSERT_LT(Clock::now(), deadline);
  }
  const Stats& stats() const { return gateway->lanes()[0]->stats(); }

  std::optional<GatedEngine> gated;
};

TEST_P(Epochs, SealCrossesAThousandWithNothingLostOrReordered) {
  cross_a_thousand();
}

TEST_P(Epochs, PilsungCrossesAThousandOnTheSmallestRing) {
  config.tunnels[0].suite = find_suite("pilsungctr-sha256");
  // We expect long epochs, and the peer uses short ones.
  config.tunnels[0].epoch_bytes = limits::kEpochRingBytes;
  start();
  for (size_t first = 0; first < 4004; first += 1001) {
    receive(first, 1001);
    expect_received(first, 1001);
  }
}

TEST_P(Epochs, PilsungCrossesAThousandWithNothingLostOrReordered) {
  config.tunnels[0].suite = find_suite("pilsungctr-sha256");
  cross_a_thousand();
}

TEST_P(Epochs, WhileTheWorkersAreBehindPacketsWaitInOrderAndOtherTunnelsGoOn) {
  add_tunnel("10.3.0.0/24");
  start_with(gated.emplace(engine()));
  constexpr size_t kBuilt = limits::kEpochSlotsPerSa * kPacketsEach;
  constexpr size_t kWaiting = 1536;
  {
    const std::lock_guard closed(gated->gate);
    send(0, kBuilt + 100);
    step_until([&] { return stats().ports[kCipherPort].sent.value() == kBuilt; });
    offer(kCipherPort, from_peer(Ip{"10.3.0.2", "10.1.0.2"}.sized(60), 1, 1));
    step_until([&] { return stats().ports[kPlainPort].sent.value() == 1; });
    EXPECT_EQ(stats().pending.outbound.value(), 100U);

    send(kBuilt + 100, 2900);
    offer(kPlainPort, Ip{"10.1.0.2", "10.3.0.2"}.sized(60));
    step_until([&] { return stats().ports[kCipherPort].sent.value() == kBuilt + 1; });
    EXPECT_EQ(stats().pending.outbound.value(), kWaiting);
    frames_so_far(kCipherPort);
  }
  expect_sent(kBuilt, kWaiting);
  EXPECT_EQ(stats().pending.outbound.value(), 0U);
  EXPECT_GE(tunnel_report().traffic.outbound.stalls, kWaiting);
  EXPECT_EQ(drops(), (Drops{{"pending_full", 3000 - kWaiting}}));
}

TEST_P(Epochs, OneSaLeavesRoomInThePendingQueueForAnother) {
  add_tunnel("10.3.0.0/24", "seal-sha256").epoch_bytes = kPacketsEach * kSize;
  start_with(gated.emplace(engine()));
  constexpr size_t kBuilt = limits::kEpochSlotsPerSa * kPacketsEach;
  {
    const std::lock_guard closed(gated->gate);
    send(0, 3000);
    for (size_t i = 0; i < kBuilt + 300; ++i)
      offer(kPlainPort, Ip{"10.1.0.2", "10.3.0.2"}.sized(kSize));
    step_until([&] { return stats().ports[kPlainPort].received.value() == 3300 + kBuilt; });
  }
  settle();
  EXPECT_EQ(tunnel_report(1).traffic.outbound.packets, kBuilt + 300);
}

TEST_P(Epochs, LatePacketsAndARestartedPeerAllDecryptInOrder) {
  start();
  const std::vector<std::pair<Epoch, uint64_t>> arrivals{
      {{7, 500}, 2000}, {{7, 501}, 2004}, {{7, 500}, 2001}, {{7, 2}, 8},
      {{9, 0}, 3000},   {{7, 501}, 2005}, {{9, 0}, 3001},   {{9, 1}, 3004}};
  std::vector<Data> expected;
  for (const auto& [epoch, sequence] : arrivals) {
    offer(kCipherPort, in_epoch(epoch, sequence));
    if (sequence == 2004) settle();
    expected.push_back(forwarded(inward.sized(kSize, sequence)));
  }
  offer(kCipherPort, in_epoch({9, 0}, 3000));
  EXPECT_EQ(packets_from(kPlainPort), expected);
  EXPECT_EQ(drops(), (Drops{{"replay", 1}}));
}

TEST_P(Epochs, AForgedEpochCostsOneHmacAndNoKey) {
  start();
  const uint64_t built = gateway->supervisor().key_counters().built;
  for (uint64_t i = 0; i < 3000; ++i) {
    Data forged = in_epoch({7, 0}, 1 + i);
    forged[28 + i % 13] ^= 1 + i % 255;
    offer(kCipherPort, forged);
    if (i % 1000 == 999) settle();
  }
  EXPECT_EQ(drops(), (Drops{{"auth_failed", 3000}}));
  EXPECT_EQ(engine_packets(), 3000U);
  EXPECT_EQ(gateway->supervisor().key_counters().built, built);
  receive(0, 1);
  expect_received(0, 1);
}

TEST_P(Epochs, EachStartDrawsANewRun) {
  std::vector<uint64_t> runs;
  for (int i = 0; i < 2; ++i) {
    gateway.reset();
    start();
    send(0, 1);
    const Iv iv = iv_of(packets_from(kCipherPort).at(0));
    EXPECT_EQ(iv.low, 0U);
    runs.push_back(iv.high);
  }
  EXPECT_NE(runs[0], runs[1]);
}

INSTANTIATE_TEST_SUITE_P(Engines, Epochs, testing::Values("cpu", "cpu_workers", "gpu"),
                         EngineTest::name);

}  // namespace
}  // namespace warpseal::test
