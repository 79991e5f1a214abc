#include "gpu/gpu_engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <vector>

#include "gpu/batch_kernel.h"
#include "gpu/key_uploader.h"

namespace warpseal {
namespace gpu {
namespace {

// What every launch of one engine uses.
struct Shared {
  explicit Shared(size_t key_slots)
      : keys(allocate_on_device<DeviceKey>(key_slots)), transforms(key_slots) {
    check(cudaMemcpy(pilsung_sboxes.get(), &pilsung::sboxes(), sizeof(pilsung::Sboxes),
                     cudaMemcpyHostToDevice),
          "cannot copy a table to the GPU");
    check(cudaStreamSynchronize(nullptr), "cannot copy a table to the GPU");
  }

  DeviceMemory<DeviceKey> keys;
  std::vector<Transform> transforms;  // of each slot's key
  DeviceMemory<LinkGate> gate = allocate_on_device<LinkGate>(1);
  DeviceMemory<uint8_t> pilsung_sboxes = allocate_on_device<uint8_t>(sizeof(pilsung::Sboxes));
};

class GpuQueue final : public EngineQueue {
 public:
  GpuQueue(const Shared& shared, size_t batches, size_t jobs_per_batch)
      : shared_(shared),
        capacity_(jobs_per_batch),
        blocks_done_(allocate_on_device<uint32_t>(batches)) {
    for (size_t i = 0; i < batches; ++i) {
      batches_.push_back({allocate_pinned<Job>(capacity_), allocate_pinned<JobResult>(capacity_),
                          allocate_pinned<uint16_t>(capacity_), allocate_pinned<uint32_t>(1),
                          make_stream()});
    }
  }

  std::span<Job> jobs(size_t batch) override { return {batches_[batch].jobs.get(), capacity_}; }
  std::span<JobResult> results(size_t batch) override {
    return {batches_[batch].results.get(), capacity_};
  }

  void start(size_t index, size_t count) override {
    Batch& batch = batches_[index];
    const BatchLaunch launch{
        .plan = plan_batch(jobs(index).first(count), shared_.transforms, batch.order.get()),
        .jobs = batch.jobs.get(),
        .results = batch.results.get(),
        .finished = batch.finished.get(),
        .blocks_done = blocks_done_.get() + index,
        .gate = shared_.gate.get(),
        .keys = shared_.keys.get(),
        .pilsung_sboxes = shared_.pilsung_sboxes.get(),
        .ticket = ++batch.ticket};
    batch.polls = 0;
    batch.failed = launch.plan.longest_job > kMostJobBytes ||
                   launch_batch_kernel(launch, batch.stream.get()) != cudaSuccess;
  }

  BatchState poll(size_t index) override {
    Batch& batch = batches_[index];
    if (std::atomic_ref(*batch.finished).load(std::memory_order_acquire) == batch.ticket) {
      return BatchState::kFinished;
    }
    // Asking the driver takes a lock that all lanes share, so ask only about a late batch.
    if (!batch.failed && ++batch.polls % kPollsPerErrorCheck == 0) {
      const cudaError_t status = cudaStreamQuery(batch.stream.get());
      batch.failed = status != cudaSuccess && status != cudaErrorNotReady;
    }
    return batch.failed ? BatchState::kFailed : BatchState::kRunning;
  }

 private:
  static constexpr uint32_t kPollsPerErrorCheck = 16384;

  struct Batch {
    PinnedMemory<Job> jobs;
    PinnedMemory<JobResult> results;
    PinnedMemory<uint16_t> order;
    PinnedMemory<uint32_t> finished;
    Stream stream;
    uint32_t ticket = 0;
    uint32_t polls = 0;
    bool failed = false;
  };

  const Shared& shared_;
  size_t capacity_;
  DeviceMemory<uint32_t> blocks_done_;
  std::vector<Batch> batches_;
};

cudaDeviceProp open_device() {
  // With the default of 8 hardware queues, batches of different lanes wait for each other.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);  // NOLINT(concurrency-mt-unsafe): at start-up
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    throw EngineUnavailable("no NVIDIA driver is installed");
  }
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, 0), "cannot open a GPU");
  if (device.major < 8) {
    throw EngineUnavailable(fmt::format("{} has compute capability {}.{}; 8.0 or later is needed",
                                        device.name, device.major, device.minor));
  }
  check(prepare_batch_kernel(), "cannot load the kernels");
  return device;
}

class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(size_t key_slots)
      : name_(open_device().name), shared_(key_slots), uploader_({shared_.keys.get(), key_slots}) {}

  EngineKind kind() const override { return EngineKind::kGpu; }
  std::string description() const override { return name_; }
  size_t preferred_batch() const override { return 1024; }

  std::unique_ptr<Attachment> attach(Bytes memory) override {
    return std::make_unique<RegisteredMemory>(memory);
  }
  std::unique_ptr<EngineQueue> make_queue(size_t batches, size_t jobs_per_batch) override {
    return std::make_unique<GpuQueue>(shared_, batches, jobs_per_batch);
  }

  void load_keys(std::span<const KeyLoad> loads) override {
    uploader_.load(loads);
    for (const auto& [slot, key] : loads) {
      shared_.transforms[static_cast<size_t>(slot)] = key.suite->transform;
    }
  }
  void wipe_key(KeySlot slot) override { uploader_.wipe(slot); }

 private:
  std::string name_;
  Shared shared_;
  KeyUploader uploader_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<Engine> make_gpu_engine(size_t key_slots) {
  return std::make_unique<gpu::GpuEngine>(key_slots);
}

}  // namespace warpseal
