#include <fmt/format.h>

#include "common/aligned_memory.h"
#include "common/cores.h"
#include "pipeline/ipsec/random.h"
#include "tools/bench/papers/seal_variants.h"
#include "tools/bench/papers/study.h"
#include "tools/testbed/reference_seal2.h"

namespace warpseal::bench {
namespace {

struct Column {
  const char* name;
  size_t bytes_per_key;
  const char* on_one_thread;
  const char* on_fpga;
};

constexpr std::array kColumns{Column{"4 KiB a key", kMessageBytes, "11.28", "0.629"},
                              Column{"128 MiB a key", 128 * kMiB, "about 1.5", "0.255"},
                              Column{"1 GiB a key", 1024 * kMiB, "about 1.5", "0.255"}};

// Each run encrypts what the last one left.
double seconds_for(const SealTask& task, const std::function<void()>& run) {
  const SpotCheck::Places places(task.text.size(), kMessageBytes);
  const auto reference = [&](size_t number, Bytes message) {
    reference_seal2(task.secrets[number / task.messages_per_key], number % task.messages_per_key,
                    message);
  };
  std::optional<SpotCheck> check;
  return median_wall_seconds([&] { check.emplace(places, places.sample_of(task.text), reference); },
                             run, [&] { check->verify(places.sample_of(task.text)); });
}

}  // namespace

Study repeat_seal_study(const Scope& scope) {
  Study study{fmt::format("SEAL 2.0, {} MiB in 4 KiB messages, making the tables included",
                          scope.max_bytes / kMiB),
              "s", "an FPGA with 32 units; an i7; each on 1 GB"};
  const AlignedMemory text(scope.max_bytes);
  fill_randomly(text.bytes());
  std::vector<SealSecret> secrets(scope.max_bytes / kMessageBytes);
  fill_randomly({secrets.front().data(), secrets.size() * sizeof(SealSecret)});
  const size_t workers = std::max<size_t>(allowed_cores().size() - 1, 1);
  std::optional<gpu::RegisteredMemory> pinned;
  std::optional<SealOnGpu> on_gpu;
  if (scope.has_gpu) {
    pinned.emplace(text.bytes());
    on_gpu.emplace(secrets.size());
  }

  for (const Column& column : kColumns) {
    const size_t per_key = std::min(column.bytes_per_key, scope.max_bytes);
    const SealTask task{text.bytes(), std::span(secrets).first(scope.max_bytes / per_key),
                        static_cast<uint32_t>(per_key / kMessageBytes)};
    study.figures.push_back({"one thread", column.name,
                             seconds_for(task, [&] { seal_on_one_thread(task); }),
                             column.on_one_thread});
    study.figures.push_back({fmt::format("a supervisor and {} SIMD workers", workers), column.name,
                             seconds_for(task, [&] { seal_on_workers(task, workers); })});
    if (!on_gpu) continue;
    study.figures.push_back(
        {"GPU with streams, copies included", column.name,
         seconds_for(task, [&] { on_gpu->run(task); }),
         fmt::format("{} on the FPGA; their GPU lost to the i7", column.on_fpga)});
  }
  return study;
}

}  // namespace warpseal::bench
