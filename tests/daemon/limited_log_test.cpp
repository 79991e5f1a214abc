#include "daemon/limited_log.h"

#include <gmock/gmock.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/ringbuffer_sink.h>

namespace warpseal::test {
namespace {

TEST(LimitedLog, AFloodIsCutAndCountedAndHidesNoError) {
  Instant now = Clock::now();
  const auto kept = std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(10'000);
  const auto next = std::make_shared<spdlog::logger>("", kept);
  next->set_pattern("%v");
  spdlog::logger log("", std::make_shared<LimitedLog>(next, [&] { return now; }));
  for (unsigned i = 0; i < limits::kLogBurst + 5000; ++i) log.warn("again {}", "{}");
  log.error("new");
  now += std::chrono::seconds(1);
  log.warn("later");
  const std::vector<std::string> lines = kept->last_formatted();
  ASSERT_EQ(lines.size(), limits::kLogBurst + 2);
  EXPECT_THAT(
      std::span(lines).last(3),
      testing::ElementsAre("again {}\n", "new\n", "later (5000 earlier lines were suppressed)\n"));
}

}  // namespace
}  // namespace warpseal::test
