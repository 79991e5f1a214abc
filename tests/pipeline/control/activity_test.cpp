// The supervisor looks only at SAs that are in use, and must still miss nothing.
#include <poll.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/spdlog.h>

#include "tests/support/negotiated_fixture.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

class Activity : public NegotiatedTest {
 protected:
  Activity() {
    log->set_pattern("%v");
    spdlog::default_logger()->sinks().push_back(log);
    spdlog::set_level(spdlog::level::info);
  }
  ~Activity() override {
    spdlog::set_level(spdlog::level::err);
    std::erase(spdlog::default_logger()->sinks(), log);
  }

  void tick_seconds(int count) {
    for (int i = 0; i < count; ++i) {
      pass(1s);
      gateway->tick(now);
    }
  }
  std::vector<std::string> tunnel_lines() {
    std::vector<std::string> lines = log->last_formatted();
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with("tunnel "); });
    return lines;
  }
  // Without the lock, which the gateway holds.
  uint64_t highest_on_disk() {
    const ScratchFolder copy;
    std::filesystem::copy(config.state_dir, copy.path());
    const State saved = StateStore(copy.path()).load();
    return saved.inbound.empty() ? 0 : saved.inbound.begin()->second;
  }
  bool is_rung() {
    pollfd bell{gateway->supervisor().bell().descriptor(), POLLIN, 0};
    return poll(&bell, 1, 0) == 1;
  }

  std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> log =
      std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(100);
};

TEST_P(Activity, AnSaThatWasIdleIsCountedAgainFromItsFirstPacket) {
  start();
  add({0x100});
  for (uint64_t round = 1; round <= 6; ++round) {
    tick_seconds(static_cast<int>(round));
    offer(kPlainPort, outward.sized(100));
    offer(kCipherPort, sealed({0x100}, inward.sized(70), round));
    settle();
    const ByDirection<uint64_t> bytes = gateway->supervisor().bytes_carried();
    EXPECT_EQ(bytes.outbound, 100 * round);
    EXPECT_EQ(bytes.inbound, 70 * round);
  }
}

TEST_P(Activity, AWindowThatMovesIsSavedEvenIfItsPacketIsDropped) {
  config.tunnels.clear();
  add_tunnel("10.2.0.0/24");
  start();
  uint64_t sequence = 0;
  Data bad_padding = padded(inward.sized(60), 4, 4);
  bad_padding[bad_padding.size() - 3] ^= 0x55;
  for (const Data& text : {padded(inward.sized(60), 4), padded({}, 59), bad_padding,
                           padded(Ip{"10.9.0.2", "10.1.0.2"}.sized(60), 4)}) {
    tick_seconds(5);
    offer(kCipherPort, outer_around(esp_from_peer(text, ++sequence)));
    tick_seconds(1);
    for (int i = 0; i < 1000 && highest_on_disk() != sequence; ++i) {
      std::this_thread::sleep_for(10ms);
    }
    ASSERT_EQ(highest_on_disk(), sequence);
  }
  EXPECT_EQ(drops(), (Drops{{"bad_padding", 1}, {"dummy", 1}, {"selector_mismatch", 1}}));
}

TEST_P(Activity, ALaneWakesTheSupervisorOnlyWhenThereIsSomethingToRead) {
  start();
  pass(1s);
  EXPECT_FALSE(is_rung());
  offer(kPlainPort, outward.sized(60));
  settle();
  pass(2ms);
  EXPECT_TRUE(is_rung());
  gateway->supervisor().bell().reset();
  EXPECT_EQ(events<Acquire>().size(), 1U);
  pass(1s);
  EXPECT_FALSE(is_rung());
}

TEST_P(Activity, ADeletedSaCountsBeforeTheLanesHaveLetItGo) {
  start();
  add({0x100});
  through(kPlainPort, outward.sized(60));
  EXPECT_EQ(tunnel_report().traffic.outbound.packets, 1U);
  through(kPlainPort, outward.sized(60));
  remove({0x100}, Direction::kOutbound);
  EXPECT_EQ(tunnel_report().traffic.outbound.packets, 2U);
}

TEST_P(Activity, TheLogHasUpAndDownButNoRekey) {
  start();
  tick_seconds(1);
  EXPECT_THAT(tunnel_lines(), IsEmpty());
  add({0x100});
  tick_seconds(1);
  add({0x101});
  remove({0x100}, Direction::kOutbound);
  tick_seconds(1);
  remove({0x101}, Direction::kOutbound);
  tick_seconds(1);
  EXPECT_THAT(tunnel_lines(), ElementsAre("tunnel \"tunnel-0\" is up: aes128gcm16 to 192.0.2.2\n",
                                          "tunnel \"tunnel-0\" is down: it has no outbound SA\n"));
}

WARPSEAL_ON_EACH_ENGINE(Activity);

TEST(Liveness, OnlySteadySendingWithoutAnswersIsAFault) {
  Instant now = Clock::now();
  Liveness liveness;
  const auto send_every = [&](Duration pause, int count) {
    for (int i = 0; i < count; ++i) liveness.note_sent(now += pause);
    return liveness.is_unanswered(now);
  };
  EXPECT_FALSE(send_every(1h, 5));
  EXPECT_FALSE(send_every(20s, 1));  // its answer may be on the way
  liveness.note_received(now);
  EXPECT_FALSE(send_every(1s, 10));
  EXPECT_TRUE(send_every(1s, 3));
  EXPECT_FALSE(liveness.is_unanswered(now + 1min));
  liveness.note_received(now);
  EXPECT_FALSE(liveness.is_unanswered(now));
}

}  // namespace
}  // namespace warpseal::test
