#include "tools/bench/keys_bench.h"

#include <fmt/format.h>

#include <future>
#include <nlohmann/json.hpp>

#include "common/cores.h"
#include "common/time.h"
#include "daemon/gateway/setup.h"
#include "pipeline/control/key_builder.h"
#include "pipeline/ipsec/random.h"

namespace warpseal::bench {
namespace {

constexpr size_t kMaxWorkers = 8;
constexpr size_t kSlotsEach = KeyBuilder::kMaxAtOnce;
constexpr std::chrono::milliseconds kLength{100};

// Does what a key worker does, again and again: for a suite with epochs, with the derivation.
void work(Engine& engine, const Suite& suite, uint32_t worker, Instant end, KeyCounters& counters) {
  EpochSecret secret{&suite, SecretBytes(suite.key_bytes()), SecretBytes(suite.auth_key_bytes()),
                     256, true};
  fill_randomly(secret.key);
  fill_randomly(secret.auth_key);
  std::array<EpochSlot, kSlotsEach> slots;
  std::array<KeyLoad, kSlotsEach> loads{};
  for (uint32_t i = 0; i < kSlotsEach; ++i) {
    slots[i].secret = &secret;
    slots[i].key = KeySlot(worker * kSlotsEach + i);
    loads[i] = {slots[i].key, {&suite, secret.key, secret.auth_key, secret.spi, secret.esn}};
  }
  KeyBuilder builder(engine, counters);
  EpochRequests requests(kSlotsEach);
  for (Epoch epoch{worker, 0}; Clock::now() < end;) {
    if (!suite.has_epochs()) {
      builder.build(loads);
      continue;
    }
    for (EpochSlot& slot : slots) {
      slot.epoch = epoch = epoch.next();
      requests.post(&slot);
    }
    builder.serve(requests);
  }
}

double keys_per_second(Engine& engine, const Suite& suite, size_t workers) {
  KeyCounters counters;
  const Instant start = Clock::now();
  std::vector<std::future<void>> running;
  for (uint32_t i = 0; i < workers; ++i) {
    running.push_back(std::async(std::launch::async,
                                 [&, i] { work(engine, suite, i, start + kLength, counters); }));
  }
  for (auto& worker : running) worker.get();
  return static_cast<double>(counters.built) / in_seconds(Clock::now() - start);
}

}  // namespace

std::string run_keys_bench(EngineChoice engine_choice, bool json) {
  Config config;
  config.engine = engine_choice;
  const auto engine = make_engine(config, kMaxWorkers * kSlotsEach);
  const size_t max_workers = std::min(kMaxWorkers, allowed_cores().size());
  std::string text = fmt::format("Keys a second, built and loaded into the {} engine ({})\n{:<18}",
                                 name_of(engine->kind()), engine->description(), "workers");
  for (size_t workers = 1; workers <= max_workers; workers *= 2)
    text += fmt::format("{:>11}", workers);
  nlohmann::ordered_json results;
  for (const Suite& suite : all_suites()) {
    text += fmt::format("\n{:<18}", suite.name);
    for (size_t workers = 1; workers <= max_workers; workers *= 2) {
      const double rate = keys_per_second(*engine, suite, workers);
      text += fmt::format("{:>11.0f}", rate);
      results.push_back({{"suite", suite.name}, {"workers", workers}, {"keys_per_second", rate}});
    }
  }
  const nlohmann::ordered_json object{
      {"engine", name_of(engine->kind())}, {"device", engine->description()}, {"results", results}};
  return (json ? object.dump() : text) + "\n";
}

}  // namespace warpseal::bench
