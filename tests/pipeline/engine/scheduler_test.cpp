#include "pipeline/engine/scheduler.h"

#include <gmock/gmock.h>

#include "common/limits.h"
#include "tests/support/manual_engine.h"

namespace warpseal::test {
namespace {

using std::chrono::microseconds;
using testing::ElementsAre;
using testing::IsEmpty;

class SchedulerTest : public testing::Test {
 protected:
  void add(size_t jobs, uint16_t length = 10) {
    for (size_t i = 0; i < jobs; ++i) {
      Job job{};
      job.length = length;
      job.sequence = next_number_++;
      scheduler.add(job, {}, now);
    }
  }

  // The numbers of the jobs that retire, negated if their batch failed.
  std::vector<int> retire() {
    std::vector<int> numbers;
    const auto note = [&](const Scheduler::Finished& batch) {
      for (const Job& job : batch.jobs) {
        numbers.push_back(static_cast<int>(job.sequence) * (batch.failed ? -1 : 1));
      }
    };
    while (scheduler.retire(now, note) != 0) {
    }
    return numbers;
  }

  ManualEngine engine;
  Scheduler scheduler{
      engine,
      {.depth = 3, .batch_packets = 2, .batch_bytes = 1000, .flush_time = microseconds(50)}};
  Instant now;

 private:
  uint32_t next_number_ = 1;
};

TEST_F(SchedulerTest, KeepsSeveralBatchesInFlightAndRetiresTheOldestFirst) {
  EXPECT_EQ(scheduler.room(), 6U);
  add(6);
  ASSERT_EQ(engine.started.size(), 3U);
  EXPECT_EQ(scheduler.room(), 0U);
  engine.started[2].state = engine.started[1].state = BatchState::kFinished;
  EXPECT_THAT(retire(), IsEmpty());
  engine.started[0].state = BatchState::kFinished;
  EXPECT_THAT(retire(), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_TRUE(scheduler.empty());
}

TEST_F(SchedulerTest, ABatchLeavesOnAge) {
  add(1);
  scheduler.flush(now + microseconds(49), true);
  EXPECT_THAT(engine.started, IsEmpty());
  scheduler.flush(now + microseconds(50), true);
  EXPECT_EQ(engine.started.size(), 1U);
}

TEST_F(SchedulerTest, ABatchLeavesOnBytes) {
  add(1, 1000);
  scheduler.flush(now, true);
  EXPECT_EQ(engine.started.size(), 1U);
}

TEST_F(SchedulerTest, ALonePacketWaitsOnlyWhileTheEngineIsBusy) {
  add(1);
  scheduler.flush(now, false);
  add(1);
  scheduler.flush(now, false);
  EXPECT_EQ(engine.started.size(), 1U);
  scheduler.flush(now + microseconds(50), false);
  EXPECT_EQ(engine.started.size(), 2U);
}

TEST_F(SchedulerTest, AfterAFailureNothingIsTrustedOrRunAgain) {
  add(4);
  engine.started[0].state = BatchState::kFailed;
  engine.started[1].state = BatchState::kFinished;
  EXPECT_THAT(retire(), ElementsAre(-1, -2, -3, -4));
  add(2);
  EXPECT_THAT(retire(), ElementsAre(-5, -6));
  EXPECT_EQ(engine.started.size(), 2U);
}

TEST_F(SchedulerTest, ABatchThatHangsFails) {
  add(2);
  for (const Instant end = now + limits::kBatchTimeout; now < end;) {
    now += limits::kMaxCountedGap;
    ASSERT_THAT(retire(), IsEmpty());
  }
  now += microseconds(1);
  EXPECT_THAT(retire(), ElementsAre(-1, -2));
}

class PacerTest : public testing::Test {
 protected:
  void run_batches(int count, microseconds each) {
    for (int i = 0; i < count; ++i) {
      const Instant start = now += microseconds(1);
      pacer.note_batch(512, start, start, now += each);
    }
  }

  BatchPacer pacer{{.depth = 16,
                    .batch_packets = 512,
                    .batch_bytes = 1 << 20,
                    .flush_time = microseconds(100),
                    .max_latency = microseconds(500)}};
  Instant now;
};

TEST_F(PacerTest, ABatchFillsForAsLongAsLeavesHalfTheRingFree) {
  run_batches(100, microseconds(400));
  EXPECT_NEAR(in_seconds(pacer.fill_time()), 50e-6, 1e-8);
  run_batches(100, microseconds(10));
  EXPECT_EQ(pacer.fill_time(), microseconds(4));
  run_batches(100, microseconds(5000));
  EXPECT_EQ(pacer.fill_time(), microseconds(100));
}

TEST_F(PacerTest, LessGoesToTheEngineWhileBatchesAreLate) {
  run_batches(1, microseconds(501));
  EXPECT_EQ(pacer.window(), 6144U);
  pacer.note_batch(512, now - microseconds(600), now, now);  // opened before that
  EXPECT_EQ(pacer.window(), 6144U);
  run_batches(100, microseconds(501));
  EXPECT_EQ(pacer.window(), 500U);
  EXPECT_EQ(pacer.batch_packets(), 125U);
  run_batches(200, microseconds(499));
  EXPECT_EQ(pacer.window(), 8192U);
  EXPECT_EQ(pacer.batch_packets(), 512U);
}

TEST(ShrinkingScheduler, StillTakesABurstThatItHadRoomFor) {
  ManualEngine engine;
  Scheduler scheduler(engine, {3, 512, 1 << 20, microseconds(100), microseconds(20)});
  Instant now;
  size_t added = 0;
  size_t retired = 0;
  const auto add = [&](size_t jobs) {
    for (size_t i = 0; i < jobs; ++i, ++added) scheduler.add({}, {}, now);
    ASSERT_LE(scheduler.counters().batches_in_flight.value(), 3U);
  };
  const auto retire_one = [&] {
    for (auto& batch : engine.started) batch.state = BatchState::kFinished;
    retired += scheduler.retire(now += microseconds(100), [](const auto&) {});
  };
  for (int round = 0; round < 50; ++round) {
    const size_t burst = std::min<size_t>(scheduler.room(), 512);
    retire_one();
    add(burst);
    scheduler.flush(now += microseconds(1), false);
  }
  for (; !scheduler.empty(); scheduler.flush(now, false)) retire_one();
  EXPECT_EQ(retired, added);
  EXPECT_EQ(scheduler.room(), 128U);
}

}  // namespace
}  // namespace warpseal::test
