#include "pipeline/engine/auto/calibration.h"

#include "common/aligned_memory.h"
#include "pipeline/engine/run_to_end.h"

namespace warpseal {
namespace {

constexpr size_t kMany = 32;
constexpr uint16_t kShort = 64;
constexpr uint16_t kLong = 1420;
constexpr size_t kBufferBytes = 2048;

class Stopwatch {
 public:
  explicit Stopwatch(Engine& engine)
      : memory_(kMany * kBufferBytes),
        attachment_(engine.attach(memory_.bytes())),
        queue_(engine.make_queue({1, kMany})) {}

  // Of each job in a batch of `count`.
  Cost cost(size_t count) {
    const float of_short = time_batch(count, kShort) / static_cast<float>(count);
    const float of_long = time_batch(count, kLong) / static_cast<float>(count);
    const float per_byte = std::max(0.F, (of_long - of_short) / (kLong - kShort));
    return {std::max(0.F, of_short - per_byte * kShort), per_byte};
  }

 private:
  // The best of a few, of which the first warms up.
  float time_batch(size_t count, uint16_t length) {
    for (size_t i = 0; i < count; ++i) {
      uint8_t* payload = &memory_.bytes()[i * kBufferBytes + kJobLineBytes];
      queue_->jobs(0)[i] = {payload, 1, 1, KeySlot{0}, length, Operation::kSeal, 0};
    }
    Duration best = Duration::max();
    for (int round = 0; round < 5; ++round) {
      const Instant start = Clock::now();
      run_to_end(*queue_, count);
      best = std::min(best, Clock::now() - start);
    }
    return std::chrono::duration<float, std::nano>(best).count();
  }

  AlignedMemory memory_;
  std::unique_ptr<Attachment> attachment_;
  std::unique_ptr<EngineQueue> queue_;
};

}  // namespace

std::vector<SuiteCosts> calibrate(Engine& cpu, Engine& gpu) {
  Stopwatch on_cpu(cpu);
  Stopwatch on_gpu(gpu);
  const std::array<uint8_t, kMaxSuiteKeyBytes> zeros{};
  std::vector<SuiteCosts> costs;
  for (const Suite& suite : all_suites()) {
    const SaKey key{
        &suite,
        ConstBytes(zeros).first(suite.has_epochs() ? suite.epoch_key_bytes : suite.key_bytes()),
        ConstBytes(zeros).first(suite.auth_key_bytes()), 0, true};
    for (Engine* engine : {&cpu, &gpu}) engine->load_key(KeySlot{0}, key);
    costs.push_back({on_cpu.cost(kMany), on_cpu.cost(1), on_gpu.cost(1)});
  }
  for (Engine* engine : {&cpu, &gpu}) engine->wipe_key(KeySlot{0});
  return costs;
}

}  // namespace warpseal
