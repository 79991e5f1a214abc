#include "gpu/gpu_engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "cipher/secret.h"
#include "gpu/cuda_handles.h"
#include "gpu/gcm_kernel.h"

namespace warpseal {
namespace gpu {
namespace {

class GpuQueue final : public EngineQueue {
 public:
  GpuQueue(const DeviceKey* keys, LinkGate* gate, size_t batches, size_t jobs_per_batch)
      : keys_(keys),
        gate_(gate),
        capacity_(jobs_per_batch),
        blocks_done_(allocate_on_device<uint32_t>(batches)) {
    for (size_t i = 0; i < batches; ++i) {
      batches_.push_back({allocate_pinned<Job>(capacity_), allocate_pinned<JobResult>(capacity_),
                          allocate_pinned<uint32_t>(1), make_stream()});
    }
  }

  std::span<Job> jobs(size_t batch) override { return {batches_[batch].jobs.get(), capacity_}; }
  std::span<JobResult> results(size_t batch) override {
    return {batches_[batch].results.get(), capacity_};
  }

  void start(size_t index, size_t count) override {
    Batch& batch = batches_[index];
    uint16_t longest = 0;
    for (const Job& job : jobs(index).first(count)) longest = std::max(longest, job.length);
    const BatchLaunch launch{.jobs = batch.jobs.get(),
                             .results = batch.results.get(),
                             .finished = batch.finished.get(),
                             .blocks_done = blocks_done_.get() + index,
                             .gate = gate_,
                             .keys = keys_,
                             .count = static_cast<uint32_t>(count),
                             .longest_job = longest,
                             .ticket = ++batch.ticket};
    batch.polls = 0;
    batch.failed =
        longest > kMostJobBytes || launch_gcm_kernel(launch, batch.stream.get()) != cudaSuccess;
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
    PinnedMemory<uint32_t> finished;
    Stream stream;
    uint32_t ticket = 0;
    uint32_t polls = 0;
    bool failed = false;
  };

  const DeviceKey* keys_;
  LinkGate* gate_;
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
  check(prepare_gcm_kernel(), "cannot load the kernels");
  return device;
}

class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(size_t key_slots)
      : name_(open_device().name),
        key_slots_(key_slots),
        keys_(allocate_on_device<DeviceKey>(key_slots)),
        key_stream_(make_stream()) {}

  ~GpuEngine() override {
    cudaMemsetAsync(keys_.get(), 0, key_slots_ * sizeof(DeviceKey), key_stream_.get());
    cudaStreamSynchronize(key_stream_.get());
  }

  EngineKind kind() const override { return EngineKind::kGpu; }
  std::string description() const override { return name_; }
  size_t preferred_batch() const override { return 512; }

  std::unique_ptr<Attachment> attach(Bytes memory) override {
    return std::make_unique<RegisteredMemory>(memory);
  }
  std::unique_ptr<EngineQueue> make_queue(size_t batches, size_t jobs_per_batch) override {
    return std::make_unique<GpuQueue>(keys_.get(), gate_.get(), batches, jobs_per_batch);
  }

  void load_key(KeySlot slot, const SaKey& sa) override {
    Wiped<DeviceKey> key;
    build_device_key(sa, key.value);
    upload(slot, key.value);
  }
  void wipe_key(KeySlot slot) override { upload(slot, DeviceKey{}); }

 private:
  // Through a pinned buffer of our own: the driver would leave a copy in its staging memory.
  void upload(KeySlot slot, const DeviceKey& key) {
    const auto index = static_cast<size_t>(slot);
    if (index >= key_slots_) throw std::out_of_range("no such key slot");
    const std::lock_guard lock(upload_mutex_);
    *upload_buffer_ = key;
    const cudaError_t copied =
        cudaMemcpyAsync(keys_.get() + index, upload_buffer_.get(), sizeof key,
                        cudaMemcpyHostToDevice, key_stream_.get());
    const cudaError_t landed = cudaStreamSynchronize(key_stream_.get());
    explicit_bzero(upload_buffer_.get(), sizeof key);
    check(copied != cudaSuccess ? copied : landed, "cannot copy a key to the GPU");
  }

  std::string name_;
  size_t key_slots_;
  DeviceMemory<DeviceKey> keys_;
  DeviceMemory<LinkGate> gate_ = allocate_on_device<LinkGate>(1);
  Stream key_stream_;
  std::mutex upload_mutex_;
  PinnedMemory<DeviceKey> upload_buffer_ = allocate_pinned<DeviceKey>(1);
};

}  // namespace
}  // namespace gpu

std::unique_ptr<Engine> make_gpu_engine(size_t key_slots) {
  return std::make_unique<gpu::GpuEngine>(key_slots);
}

}  // namespace warpseal
