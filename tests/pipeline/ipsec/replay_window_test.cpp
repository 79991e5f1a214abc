#include "pipeline/ipsec/replay_window.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace warpseal::test {
namespace {

constexpr uint64_t kWrap = uint64_t{1} << 32;

class AnyWindow : public testing::TestWithParam<uint32_t> {};

TEST_P(AnyWindow, AgreesWithASetOfEverythingSeen) {
  const uint32_t size = GetParam();
  ReplayWindow window(size, true);
  uint64_t top = kWrap - uint64_t{20} * size;
  const uint64_t resumed = top;
  window.resume_after(resumed);
  std::set<uint64_t> seen;
  std::mt19937_64 random(size);
  for (int i = 0; i < 200000; ++i) {
    const uint64_t kind = random() % 100;
    const uint64_t sequence = kind == 0   ? top + random() % (uint64_t{3} * size)
                              : kind < 30 ? top + random() % 70
                              : kind < 40 ? top - size - 2 + random() % 5
                                          : top - random() % size;
    const bool fresh = sequence > resumed && sequence + size > top && !seen.contains(sequence);
    ASSERT_EQ(window.is_fresh(sequence), fresh) << sequence << " with the top at " << top;
    ASSERT_EQ(window.accept(sequence), fresh);
    if (fresh) seen.insert(sequence);
    top = std::max(top, sequence);
  }
  EXPECT_GT(window.highest(), kWrap);
}

// RFC 4303 appendix A2.2, case by case.
TEST_P(AnyWindow, InfersTheHighHalfAsTheRfcDoes) {
  const uint32_t size = GetParam();
  for (const uint32_t top_low : {0U, 1U, size - 2, size - 1, size, 1U << 31, ~0U - size, ~0U}) {
    ReplayWindow window(size, true);
    window.resume_after(5 * kWrap + top_low);
    const uint32_t bottom = top_low - size + 1;
    for (const uint32_t low : {0U, ~0U, bottom - 1, bottom, top_low, top_low + 1}) {
      const uint64_t high = top_low >= size - 1 ? (low >= bottom ? 5 : 6) : (low >= bottom ? 4 : 5);
      EXPECT_EQ(window.extend(low), high * kWrap + low) << low << " with the top at " << top_low;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Sizes, AnyWindow, testing::Values(64, 65, 100, 4096, 65536));

TEST(ReplayWindow, NoSenderUsesZero) {
  ReplayWindow window(64, false);
  window.resume_after(0);
  EXPECT_FALSE(window.accept(0));
  EXPECT_TRUE(window.accept(1));
}

TEST(ReplayWindow, ANewWindowHasNoEpochBelowTheFirst) {
  EXPECT_EQ(ReplayWindow(4096, true).extend(0xfffffff0), 0xfffffff0);
}

TEST(ReplayWindow, WithoutEsnTheNumberNeverWraps) {
  ReplayWindow window(64, false);
  ASSERT_TRUE(window.accept(0xffffffff));
  EXPECT_FALSE(window.accept(window.extend(1)));
}

TEST(ReplayWindow, SizeZeroAcceptsRepeatsAndStillFollowsTheHighHalf) {
  ReplayWindow window(0, true);
  EXPECT_TRUE(window.accept(kWrap - 1));
  EXPECT_TRUE(window.accept(kWrap - 1));
  EXPECT_EQ(window.extend(5), kWrap + 5);
  EXPECT_TRUE(window.accept(kWrap + 5));
  EXPECT_EQ(window.extend(0xffff0000), 0xffff0000);
}

}  // namespace
}  // namespace warpseal::test
