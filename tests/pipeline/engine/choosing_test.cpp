#include <gtest/gtest.h>

#include "gpu/placement.h"
#include "pipeline/engine/auto/chooser.h"

namespace warpseal::test {
namespace {

using std::chrono::microseconds;

class ChooserTest : public testing::Test {
 protected:
  static constexpr SuiteCosts kAes{{50, 0.15F}, {100, 0.15F}, {10000, 2}};
  static constexpr SuiteCosts kSeedCbc{{200, 2}, {1000, 30}, {20000, 10}};

  bool prefers_cpu(size_t packets, const SuiteCosts& costs, Duration gpu_backlog = {}) const {
    Job job{};
    job.length = 1420;
    return chooser.prefers_cpu(std::vector(packets, job), gpu_backlog,
                               [&](const Job&) -> const SuiteCosts& { return costs; });
  }

  Chooser chooser;
};

TEST_F(ChooserTest, ABatchGoesWhereItEndsFirst) {
  EXPECT_TRUE(prefers_cpu(1, kAes));
  EXPECT_TRUE(prefers_cpu(48, kAes));  // 12.6 us against 12.8
  EXPECT_FALSE(prefers_cpu(49, kAes));
}

TEST_F(ChooserTest, ASerialCipherCountsAsSlowAsItIsAlone) {
  EXPECT_FALSE(prefers_cpu(1, kSeedCbc));  // 43.6 us against 34.2, though 3 among many
}

TEST_F(ChooserTest, ALaneWorksBesideAGpuWithABacklogOnlyInTimeThatItHasSpare) {
  const microseconds backlog(900);
  chooser.note_wait(backlog);
  EXPECT_TRUE(prefers_cpu(256, kAes, backlog));
  chooser.note_cpu_batch(microseconds(200));
  EXPECT_FALSE(prefers_cpu(1, kAes, backlog));
  chooser.note_wait(microseconds(10));
  EXPECT_TRUE(prefers_cpu(1, kAes, backlog));
  EXPECT_FALSE(prefers_cpu(256, kAes, backlog));
}

TEST_F(ChooserTest, ABurstAfterAnIdlePeriodSoonGoesToTheGpu) {
  chooser.note_wait(std::chrono::hours(1));
  chooser.note_idle(std::chrono::hours(1));
  int on_cpu = 0;
  for (; prefers_cpu(32, kAes); ++on_cpu) chooser.note_cpu_batch(microseconds(9));
  EXPECT_EQ(on_cpu, 2);  // of 8.4 us each, within 25
}

TEST_F(ChooserTest, ALonePacketThatIsEvenSlowerOnTheGpuRunsOnAnIdleCore) {
  constexpr SuiteCosts kSlow{{200, 2}, {60000, 0}, {90000, 0}};
  EXPECT_TRUE(prefers_cpu(1, kSlow));
  chooser.note_cpu_batch(microseconds(60));
  chooser.note_idle(microseconds(19));
  EXPECT_FALSE(prefers_cpu(1, kSlow));
  chooser.note_idle(microseconds(1));
  EXPECT_TRUE(prefers_cpu(1, kSlow));
}

TEST_F(ChooserTest, ALaneDoesNotLetTheGpuRunDry) {
  chooser.note_wait(microseconds(280));
  EXPECT_TRUE(prefers_cpu(256, kAes, microseconds(280)));  // 67.3 us
  EXPECT_FALSE(prefers_cpu(256, kAes, microseconds(260)));
}

TEST_F(ChooserTest, NoIdleTimeBuysALongBatch) {
  chooser.note_wait(std::chrono::hours(1));
  EXPECT_FALSE(prefers_cpu(256, kSeedCbc, std::chrono::seconds(1)));
}

TEST(Placement, LanesAreSpreadOverTheGpusOfTheirNode) {
  std::vector<gpu::Occupancy> gpus{{NumaNode{0}, 0}, {NumaNode{1}, 0}, {NumaNode{1}, 0}};
  std::vector<size_t> chosen;
  for (const int node : {1, 1, 1, 0, 0, 5, -1}) {
    ++gpus[chosen.emplace_back(gpu::place_lane(NumaNode{node}, gpus))].lanes;
  }
  EXPECT_EQ(chosen, (std::vector<size_t>{1, 2, 1, 0, 0, 2, 0}));
}

}  // namespace
}  // namespace warpseal::test
