#include "pipeline/stack/route_table.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace warpseal::test {
namespace {

// Few bits differ, at every depth, so that prefixes nest and share branches.
Address random_address(std::mt19937_64& random) {
  constexpr uint64_t kBits = 0xc001'0103'8000'0103;
  if (random() % 2 == 0) return Ipv4{static_cast<uint32_t>((random() & kBits) >> 32)};
  return {random() & kBits & 0x8000'0000'0000'0001, random() & kBits};
}

TEST(RouteTable, AgreesWithASearchOfAllRoutes) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp): failures should repeat
  RouteTable table;
  std::map<std::pair<Prefix, uint32_t>, std::shared_ptr<PathList>> all;
  for (uint64_t step = 0; step < 6000; ++step) {
    const Address address = random_address(random);
    const Prefix to =
        Prefix{address, static_cast<uint8_t>(random() % (8 * address.size() + 1))}.network();
    std::pair key(to, static_cast<uint32_t>(random() % 3));
    if (random() % 100 < (step < 3000 ? 70U : 20U)) {
      all[key] = std::make_shared<PathList>(step % 7 == 0 ? Paths{} : Paths{.list = {{step}}});
      table.put(to, {key.second, RouteSource::kLinux}, all[key]);
    } else {
      if (const auto near = all.lower_bound(key); near != all.end() && step % 9 != 0)
        key = near->first;
      all.erase(key);
      table.erase(key.first, {key.second, RouteSource::kLinux});
    }
    table.take_garbage();
    ASSERT_EQ(table.size(), all.size());

    const Address destination = random_address(random);
    const PathList* expected = nullptr;
    int longest = -1;
    for (const auto& [route, paths] : all) {
      if (!route.first.contains(destination) || route.first.length <= longest ||
          paths->get().is_void())
        continue;
      longest = route.first.length;
      expected = paths.get();
    }
    const auto match = table.match(destination);
    ASSERT_EQ(match ? match->best->paths.get() : nullptr, expected) << "step " << step;

    const auto next = all.upper_bound({to, UINT32_MAX});
    std::optional<Prefix> visited;
    table.for_each(to, [&](const Prefix& first, const auto&) { return !(visited = first); });
    ASSERT_EQ(visited, next == all.end() ? std::nullopt : std::optional(next->first.first));
  }
}

TEST(RouteTable, FlowsSpreadByWeight) {
  const std::vector<Path> paths{
      {.tunnel = 0, .weight = 1}, {.tunnel = 1, .weight = 3}, {.tunnel = 2, .weight = 6}};
  std::array<size_t, 3> flows{};
  for (uint64_t flow = 0; flow < 100'000; ++flow) {
    ++flows[std::ranges::max(paths, {}, [&](const Path& path) {
              return score_of(path, flow);
            }).tunnel.value_or(0)];
  }
  for (size_t i = 0; i < paths.size(); ++i) EXPECT_NEAR(flows[i], 10'000 * paths[i].weight, 600);
}

}  // namespace
}  // namespace warpseal::test
