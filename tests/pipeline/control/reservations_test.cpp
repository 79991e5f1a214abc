#include "pipeline/control/reservations.h"

#include <gmock/gmock.h>

#include "tests/support/manual_engine.h"
#include "tests/support/set_clock.h"
#include "tools/testbed/scratch_folder.h"

namespace warpseal::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr uint64_t kSecond = 1'000'000'000;

class ReservationsTest : public testing::Test {
 protected:
  struct Used {
    uint64_t sequence;
    uint64_t iv;
  };

  // Whatever ran before ends without a word, as under kill -9.
  void start() {
    crash();
    reservations.emplace(state, clock);
    join();
  }
  void crash() {
    reservations.reset();
    sas.clear();
  }

  // A pair of SAs with the present keys.
  void join() {
    const SaSpec outbound{Spi{0x1001}, find_suite("aes128gcm16"), true};
    const SaSpec inbound{Spi{0x2001}, outbound.suite, true, 64};
    const std::array orders{SaOrder{Direction::kOutbound, outbound, {}, {outbound_key, {}}},
                            SaOrder{Direction::kInbound, inbound, {}, {inbound_key, {}}}};
    std::vector<Reservations::Newcomer> newcomers;
    for (std::unique_ptr<KeyedSa>& sa : keyring.make(orders)) {
      const SaOrder& order = orders[newcomers.size()];
      newcomers.push_back({sa.get(), sa_fingerprint(order.spec.spi, order.secrets.key), "a"});
      sas.push_back(std::move(sa));
    }
    reservations->enrol(newcomers);
  }
  OutboundSa& sender() { return sas.at(sas.size() - 2)->outbound(); }
  InboundSa& receiver() { return sas.back()->inbound(); }

  Used send() {
    EXPECT_TRUE(sender().sequence.can_take());
    const uint64_t sequence = sender().sequence.take();
    return {sequence, sender().sequence.iv_of(sequence)};
  }

  // As fast as any lane could: ten nanoseconds a packet.
  Used send_all_granted() {
    Used last = send();
    for (; sender().sequence.can_take(); clock.time += 10) last = send();
    return last;
  }

  ScratchFolder scratch;
  fs::path state = scratch.path() / "state";
  fs::path file = state / "counters.json";
  Data outbound_key = Data(20, 0x11);
  Data inbound_key = Data(20, 0x22);
  ManualEngine engine;
  SetClock clock;
  Keyring keyring{engine, 16, 1, 2};
  std::vector<std::unique_ptr<KeyedSa>> sas;
  std::optional<Reservations> reservations;
};

TEST_F(ReservationsTest, LoadsKeysAndWipesThemAtTheEnd) {
  start();
  EXPECT_EQ(engine.keys,
            (std::map<KeySlot, Data>{{KeySlot{0}, outbound_key}, {KeySlot{1}, inbound_key}}));
  sas.clear();
  EXPECT_TRUE(engine.keys.empty());
}

TEST_F(ReservationsTest, TheFirstIvIsAboveTheClockAndTheMarkIsLessThanASecondAhead) {
  start();
  const Used first = send();
  EXPECT_EQ(first.sequence, 1U);
  EXPECT_GT(first.iv, clock.time);
  const uint64_t now = clock.time;
  const Used last = send_all_granted();
  crash();
  const uint64_t mark = StateStore(state).load().iv_mark;
  EXPECT_GE(mark, last.iv);
  EXPECT_LT(mark, now + kSecond);
}

TEST_F(ReservationsTest, ACleanRestartGoesOnWithTheNextNumber) {
  start();
  const Used before = send();
  ASSERT_TRUE(receiver().window.accept(900));
  reservations->finish();
  start();
  const Used after = send();
  EXPECT_EQ(after.sequence, before.sequence + 1);
  EXPECT_GT(after.iv, before.iv);
  EXPECT_FALSE(receiver().window.is_fresh(900));
  EXPECT_TRUE(receiver().window.is_fresh(901));
}

TEST_F(ReservationsTest, AfterACrashTheStateAloneIsEnough) {
  start();
  const Used before = send_all_granted();
  clock.time -= 3600 * kSecond;
  start();
  const Used after = send();
  EXPECT_GT(after.sequence, before.sequence);
  EXPECT_GT(after.iv, before.iv);
}

TEST_F(ReservationsTest, AfterACrashTheClockAloneIsEnoughForIvs) {
  start();
  const Used before = send_all_granted();
  fs::remove_all(state);
  start();
  EXPECT_GT(send().iv, before.iv);
}

TEST_F(ReservationsTest, ACrashKeepsTheReplayWindowOfTheLastCheckpoint) {
  start();
  ASSERT_TRUE(receiver().window.accept(900));
  reservations->tick(Clock::now());
  start();
  EXPECT_FALSE(receiver().window.is_fresh(900));
}

TEST_F(ReservationsTest, GrantsOnlyWhatIsOnDisk) {
  start();
  send_all_granted();
  fs::rename(state, scratch.path() / "elsewhere");
  reservations->tick(Clock::now());
  EXPECT_FALSE(sender().sequence.can_take());
  fs::rename(scratch.path() / "elsewhere", state);
  reservations->tick(Clock::now() + std::chrono::seconds(2));
  EXPECT_TRUE(sender().sequence.can_take());
}

TEST_F(ReservationsTest, ANewKeyStartsAtOneAndAnOldOneResumes) {
  start();
  send();
  reservations->finish();
  outbound_key[0] ^= 1;
  start();
  EXPECT_EQ(send().sequence, 1U);
  reservations->finish();
  outbound_key[0] ^= 1;
  start();
  EXPECT_EQ(send().sequence, 2U);
}

TEST_F(ReservationsTest, AKeyThatReturnsAtOnceGoesOnAboveAllThatItWasGranted) {
  start();
  for (int i = 0; i < 200; ++i) {
    const SequenceCounter& old = sender().sequence;
    const uint64_t granted = old.granted();
    join();
    for (const size_t leaving : {0, 1}) reservations->retire(*sas[leaving]);
    const Used first = send();
    ASSERT_GT(first.sequence, granted);
    ASSERT_GT(first.iv, old.iv_of(granted));
    // Or a restart without the state would not wait long enough.
    ASSERT_LT(sender().sequence.iv_of(sender().sequence.granted()), clock.time + kSecond / 2);
    for (const size_t leaving : {0, 1}) reservations->release(*sas[leaving]);
    sas.erase(sas.begin(), sas.begin() + 2);
  }
}

// Users' state folders hold this. It must open in every later release.
TEST_F(ReservationsTest, ReadsFormat1) {
  fs::create_directory(state);
  replace_file(file, R"({"version": 1, "iv_mark": 1900000000000000000,
                         "outbound": {"2440e92bdeca363e41e3dd9bbf69b436": 4294967300},
                         "inbound": {"e9b228e057991fca64de0f6bfda923b7": 77}})");
  start();
  const Used first = send();
  EXPECT_EQ(first.sequence, 0x1'0000'0005U);
  EXPECT_GT(first.iv, 1900000000000000000U);
  EXPECT_EQ(receiver().window.highest(), 77U);
}

TEST_F(ReservationsTest, RefusesStateThatItCannotReadAndLeavesItAlone) {
  fs::create_directory(state);
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is damaged"},
      {R"({"version": 1, "iv_mark": 5, "outb)", "is damaged"},
      {R"({"version": 1, "iv_mark": -5, "outbound": {}, "inbound": {}})", "is damaged"},
      {R"({"version": 1, "iv_mark": 5, "outbound": [], "inbound": {}})", "is damaged"},
      {R"({"version": 1, "iv_mark": 9223372036854775807, "outbound": {}, "inbound": {}})", "2^63"},
      {R"({"version": 2})", "run a later release"}};
  for (const auto& [text, message] : cases) {
    replace_file(file, text);
    EXPECT_THAT([&] { start(); }, ThrowsMessage<std::runtime_error>(HasSubstr(message))) << text;
    EXPECT_EQ(read_file(file, 1000), text);
  }
}

TEST_F(ReservationsTest, AFullMemoryOfKeysRefusesOnlyNewOnes) {
  for (int run = 0; run < 2; ++run) {
    crash();
    reservations.emplace(state, clock, 2);
    join();
  }
  inbound_key[0] ^= 1;
  EXPECT_THAT([&] { join(); },
              ThrowsMessage<std::runtime_error>(HasSubstr("limited to 2 static keys")));
}

TEST_F(ReservationsTest, TwoDaemonsCannotShareAStateFolder) {
  start();
  EXPECT_THAT([&] { StateStore{state}; },
              ThrowsMessage<std::runtime_error>(HasSubstr("another warpseald")));
}

}  // namespace
}  // namespace warpseal::test
