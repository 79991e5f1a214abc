#include "pipeline/control/reservations.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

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
    reservations.emplace(state, clock, bell);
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

  void reserve_more(Instant now = Clock::now()) {
    reservations->reserve_more(*sas.at(sas.size() - 2), now);
  }
  void save_receipt_of(uint64_t sequence) {
    ASSERT_TRUE(receiver().window.accept(sequence));
    reservations->checkpoint(*sas.back());
    reservations->flush();
  }
  // The next save rewrites the file, and hangs when it opens the draft.
  void hang_disk() {
    ASSERT_EQ(mkfifo(draft.c_str(), 0600), 0);
    fs::remove(journal);
  }
  void revive_disk() {
    const FileDescriptor reader(draft, O_RDONLY);
    fs::remove(draft);
    for (char byte = 0; read(reader.get(), &byte, 1) > 0;) {
    }
  }

  ScratchFolder scratch;
  fs::path state = scratch.path() / "state";
  fs::path file = state / "counters.json";
  fs::path draft = state / "counters.json.new";
  fs::path journal = state / "counters.journal";
  Data outbound_key = Data(20, 0x11);
  Data inbound_key = Data(20, 0x22);
  ManualEngine engine;
  SetClock clock;
  std::shared_ptr<Doorbell> bell = std::make_shared<Doorbell>();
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
  reservations->checkpoint(*sas.back());
  reservations->flush();
  start();
  EXPECT_FALSE(receiver().window.is_fresh(900));
}

TEST_F(ReservationsTest, GrantsOnlyWhatIsOnDisk) {
  start();
  send_all_granted();
  fs::create_directory(draft);
  fs::remove(journal);
  reserve_more();
  EXPECT_THROW(reservations->flush(), std::runtime_error);
  reservations->tick();
  EXPECT_FALSE(sender().sequence.can_take());
  EXPECT_THAT(reservations->trouble().value_or(""), HasSubstr("counters.json.new"));
  fs::remove(draft);
  reservations->flush();
  EXPECT_TRUE(sender().sequence.can_take());
  EXPECT_FALSE(reservations->trouble());
}

TEST_F(ReservationsTest, AHungDiskHoldsUpOnlyTheGrant) {
  start();
  send_all_granted();
  hang_disk();
  reserve_more();
  reservations->tick();
  EXPECT_FALSE(sender().sequence.can_take());
  revive_disk();
  // A pipe cannot be synced, so that save fails, and the next one succeeds.
  for (int i = 0; i < 1000 && !sender().sequence.can_take(); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    reservations->tick();
  }
  EXPECT_TRUE(sender().sequence.can_take());
}

TEST_F(ReservationsTest, AFastSaIsGrantedSecondsAheadAndAQuietOneLittle) {
  start();
  const Instant begin = Clock::now();
  const auto left = [&] { return sender().sequence.granted() - sender().sequence.last(); };
  const auto send_and_report = [&](int packets, Duration at) {
    for (int i = 0; i < packets; ++i) sender().sequence.take();
    reserve_more(begin + at);
    reservations->flush();
  };
  send_and_report(1, {});
  send_and_report(1000, std::chrono::seconds(1));
  EXPECT_LE(left(), 1U << 24);
  EXPECT_GT(left(), 46'000'000U / 4);                         // a quarter of a second at top speed
  send_and_report(460'000, std::chrono::milliseconds(1010));  // 46 Mpps
  EXPECT_GT(left(), 5 * 46'000'000U);
}

TEST_F(ReservationsTest, AKeyThatWasReservedAheadJoinsWithoutTheDisk) {
  start();
  outbound_key[0] ^= 1;
  inbound_key[0] ^= 1;
  const std::array keys{Reservations::OutboundKey{sa_fingerprint(Spi{0x1001}, outbound_key), true}};
  for (int attempt = 0; attempt < 3; ++attempt) reservations->reserve_ahead(keys);
  while (reservations->is_saving_ahead()) std::this_thread::yield();
  fs::create_directory(draft);
  fs::rename(journal, state / "aside");
  join();
  const Used before = send();
  EXPECT_EQ(before.sequence, 1U);
  const uint64_t granted = sender().sequence.granted();
  crash();
  fs::remove(draft);
  fs::rename(state / "aside", journal);
  start();
  EXPECT_EQ(send().sequence, granted + 1);
}

TEST_F(ReservationsTest, AReloadThatIsTriedAgainGetsNewIvs) {
  start();
  outbound_key[0] ^= 1;
  inbound_key[0] ^= 1;
  const std::array keys{Reservations::OutboundKey{sa_fingerprint(Spi{0x1001}, outbound_key), true}};
  reservations->reserve_ahead(keys);
  clock.time += 100 * kSecond;
  const uint64_t second_try = clock.time;
  reservations->reserve_ahead(keys);
  join();
  const Used first = send();
  EXPECT_EQ(first.sequence, 1U);
  EXPECT_GT(first.iv, second_try);
}

TEST_F(ReservationsTest, AnSaThatSucceedsAnotherWithItsKeyStartsAboveAllThatOnesNumbers) {
  start();
  const std::array keys{Reservations::OutboundKey{sa_fingerprint(Spi{0x1001}, outbound_key), true}};
  for (const bool goes_on : {false, true}) {
    reservations->reserve_ahead(keys);
    if (goes_on) {
      send_all_granted();
      reserve_more();
    }
    reservations->flush();
    const uint64_t granted = sender().sequence.granted();
    if (!goes_on) {  // then it needs no disk
      fs::create_directory(draft);
      fs::remove(journal);
    }
    inbound_key[0] += 1;
    join();
    EXPECT_GT(send().sequence, granted);
    fs::remove(draft);
  }
}

TEST_F(ReservationsTest, ACleanStopKeepsWhatAReplacedFolderHeld) {
  start();
  StateStore(scratch.path() / "other").save({0, {{"sent", 5}}, {{"seen", 6}}});
  fs::rename(state, scratch.path() / "old");
  fs::rename(scratch.path() / "other", state);
  reservations->flush();
  reservations->finish();
  crash();
  const State saved = StateStore(state).load();
  EXPECT_EQ(saved.outbound.at("sent"), 5U);
  EXPECT_EQ(saved.inbound.at("seen"), 6U);
}

TEST_F(ReservationsTest, ASaveWritesOnlyWhatHasChanged) {
  State many;
  for (int i = 0; i < 5000; ++i) many.inbound[fmt::format("{:032x}", i)] = i;
  StateStore(state).save(many);
  start();
  const std::string whole = read_file(file, SIZE_MAX / 2);
  for (uint64_t sequence = 1; sequence <= 10; ++sequence) save_receipt_of(sequence);
  EXPECT_EQ(read_file(file, SIZE_MAX / 2), whole);
  EXPECT_LT(fs::file_size(journal), 1000U);
  crash();
  EXPECT_EQ(StateStore(state).load().inbound.size(), 5001U);
}

TEST_F(ReservationsTest, TheJournalIsMergedOnceItOutgrowsTheFile) {
  State whole;
  State changes;
  {
    StateStore store(state);
    for (uint64_t round = 1; round <= 60; ++round) {
      for (int i = 0; i < 1000; ++i) changes.inbound[fmt::format("{:032x}", i)] = round;
      store.update(whole, changes);
      ASSERT_LT(fs::file_size(journal), 1'100'000U);
    }
  }
  EXPECT_EQ(StateStore(state).load(), changes);
}

TEST_F(ReservationsTest, AJournalThatIsCutAnywhereLosesOnlyItsLastSave) {
  start();
  save_receipt_of(100);
  const size_t first = fs::file_size(journal);
  save_receipt_of(200);
  crash();
  const std::string text = read_file(journal, 1000);
  const auto highest = [&] { return StateStore(state).load().inbound.begin()->second; };
  for (size_t size = first; size <= text.size(); ++size) {
    replace_file(journal, text.substr(0, size));
    ASSERT_EQ(highest(), size == text.size() ? 200U : 100U) << size;
  }
  replace_file(journal, text.substr(0, first) + std::string(20, '\0') + "\n");
  EXPECT_EQ(highest(), 100U);
  replace_file(journal, "x" + text);
  EXPECT_THAT(highest, ThrowsMessage<std::runtime_error>(HasSubstr("counters.journal is damaged")));
}

TEST_F(ReservationsTest, ACleanStopLeavesFormat1AndACrashAFormatThatOlderReleasesRefuse) {
  start();
  EXPECT_THAT(read_file(file, 1000), HasSubstr("\"version\": 2"));
  reservations->finish();
  EXPECT_THAT(read_file(file, 1000), HasSubstr("\"version\": 1"));
  EXPECT_FALSE(fs::exists(journal));
}

TEST_F(ReservationsTest, AFolderThatWasReplacedIsLockedAndFilledAgain) {
  start();
  const Used before = send();
  fs::rename(state, scratch.path() / "elsewhere");
  StateStore(state).save({0, {{"another", 7}}, {}});
  reservations->flush();
  EXPECT_THAT([&] { StateStore{state}; },
              ThrowsMessage<std::runtime_error>(HasSubstr("another warpseald")));
  crash();
  EXPECT_EQ(StateStore(state).load().outbound.at("another"), 7U);
  start();
  EXPECT_GT(send().sequence, before.sequence);
}

TEST_F(ReservationsTest, NothingIsWrittenToAFolderThatAnotherDaemonHasTaken) {
  start();
  const fs::path theirs = scratch.path() / "theirs";
  const StateStore other(theirs);
  ASSERT_EQ(renameat2(AT_FDCWD, state.c_str(), AT_FDCWD, theirs.c_str(), RENAME_EXCHANGE), 0);
  EXPECT_THAT([&] { reservations->flush(); },
              ThrowsMessage<std::runtime_error>(HasSubstr("another warpseald")));
  EXPECT_TRUE(fs::is_empty(state));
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
      {R"({"version": 3})", "run a later release"}};
  for (const auto& [text, message] : cases) {
    replace_file(file, text);
    EXPECT_THAT([&] { start(); }, ThrowsMessage<std::runtime_error>(HasSubstr(message))) << text;
    EXPECT_EQ(read_file(file, 1000), text);
  }
}

TEST_F(ReservationsTest, AFullMemoryOfKeysRefusesOnlyNewOnes) {
  for (int run = 0; run < 2; ++run) {
    crash();
    reservations.emplace(state, clock, bell, 2);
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
