#include "tests/support/emulated_gpu_engine.h"

#include <gtest/gtest.h>

#include "gpu/gcm_packet.h"
#include "pipeline/engine/host_queue.h"

namespace warpseal::test {
namespace {

using gpu::DeviceKey;
using gpu::kWarpLanes;

struct HostWarp {
  template <class Step>
  void each(const Step& step) const {
    for (uint32_t lane = 0; lane < kWarpLanes; ++lane) step(lane);
  }
  template <class Step>
  void each_reading(uint32_t /*lines*/, const Step& step) const {
    each(step);
  }
  template <class Step>
  Block xor_all(const Step& step) const {
    Block sum{};
    each([&](uint32_t lane) { sum = sum ^ step(lane); });
    return sum;
  }
};

class EmulatedQueue final : public HostQueue {
 public:
  EmulatedQueue(const std::vector<DeviceKey>& keys, size_t batches, size_t jobs_per_batch)
      : HostQueue(batches, jobs_per_batch), keys_(keys) {
    for (const uint32_t entry : aes::make_table()) table_.insert(table_.end(), kWarpLanes, entry);
  }

 private:
  // The stage has the size that the kernel gives it, and the next warp's would follow.
  void run(std::span<const Job> jobs, std::span<JobResult> results) override {
    constexpr Block kGuard{0xdeadbeef, 1, 2, 3};
    constexpr size_t kGuardBlocks = 16;
    for (size_t i = 0; i < jobs.size(); ++i) {
      const size_t blocks = gpu::stage_bytes_for(jobs[i].length) / sizeof(Block);
      std::vector<Block> stage(blocks + kGuardBlocks, kGuard);
      results[i] = gpu::run_gcm_job(HostWarp{}, keys_.at(static_cast<size_t>(jobs[i].key)), jobs[i],
                                    table_.data(), stage.data());
      for (const Block& block : std::span(stage).subspan(blocks)) {
        ASSERT_EQ(block.words, kGuard.words) << "the stage overflows at " << jobs[i].length;
      }
    }
  }

  const std::vector<DeviceKey>& keys_;
  std::vector<uint32_t> table_;
};

class EmulatedEngine final : public Engine {
 public:
  explicit EmulatedEngine(size_t key_slots) : keys_(key_slots) {}

  EngineKind kind() const override { return EngineKind::kGpu; }
  std::string description() const override { return "the kernels on the host"; }
  size_t preferred_batch() const override { return 64; }
  std::unique_ptr<Attachment> attach(Bytes /*memory*/) override {
    return std::make_unique<Attachment>();
  }
  std::unique_ptr<EngineQueue> make_queue(size_t batches, size_t jobs_per_batch) override {
    return std::make_unique<EmulatedQueue>(keys_, batches, jobs_per_batch);
  }
  void load_key(KeySlot slot, const SaKey& key) override {
    gpu::build_device_key(key, keys_.at(static_cast<size_t>(slot)));
  }
  void wipe_key(KeySlot slot) override { keys_.at(static_cast<size_t>(slot)) = {}; }

 private:
  std::vector<DeviceKey> keys_;
};

}  // namespace

std::unique_ptr<Engine> make_emulated_gpu_engine(size_t key_slots) {
  return std::make_unique<EmulatedEngine>(key_slots);
}

}  // namespace warpseal::test
