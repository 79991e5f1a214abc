#include "tools/bench/cuda/device_data.h"

#include <algorithm>

#include "pipeline/ipsec/random.h"

namespace warpseal::bench {
namespace {

using gpu::check;
using Event = std::unique_ptr<CUevent_st, gpu::Releaser<cudaEventDestroy>>;

constexpr const char* kFailure = "a benchmark's CUDA call failed";

Event record_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), kFailure);
  Event owned(event);
  check(cudaEventRecord(event), kFailure);
  return owned;
}

}  // namespace

std::optional<std::string> name_of_gpu() {
  cudaDeviceProp device{};
  if (cudaGetDeviceProperties(&device, 0) != cudaSuccess) return std::nullopt;
  return device.name;
}

int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, 0), kFailure);
  return value;
}

int multiprocessors() {
  return device_attribute(cudaDevAttrMultiProcessorCount);
}

// All runs are enqueued before any is waited for, so that no launch's latency counts.
double median_seconds(const std::function<void()>& enqueue) {
  std::array<float, 9> milliseconds{};
  std::vector<Event> events;
  for (size_t run = 0; run <= milliseconds.size(); ++run) {
    enqueue();
    events.push_back(record_event());
  }
  check(cudaDeviceSynchronize(), kFailure);
  for (size_t run = 0; run < milliseconds.size(); ++run) {
    check(cudaEventElapsedTime(&milliseconds[run], events[run].get(), events[run + 1].get()),
          kFailure);
  }
  std::ranges::sort(milliseconds);
  return milliseconds[milliseconds.size() / 2] / 1e3;
}

DeviceData::DeviceData(size_t bytes) : out_(gpu::allocate_on_device<Block>(bytes / sizeof(Block))) {
  std::vector<Block> random(bytes / sizeof(Block));
  fill_randomly({reinterpret_cast<uint8_t*>(random.data()), bytes});
  in_ = gpu::copy_to_device<Block>(random);
}

SpotCheck DeviceData::expect(size_t bytes, size_t message_bytes,
                             const SpotCheck::Reference& reference) const {
  const SpotCheck::Places places(bytes, message_bytes);
  return {places, download_sample(places, in_.get()), reference};
}

double DeviceData::time_and_check(const SpotCheck& expected,
                                  const std::function<void()>& enqueue) const {
  check(cudaMemset(out_.get(), 0, expected.places().bytes), kFailure);
  const double seconds = median_seconds(enqueue);
  expected.verify(download_sample(expected.places(), out_.get()));
  return seconds;
}

std::vector<uint8_t> download_sample(const SpotCheck::Places& places, const void* device_data) {
  const size_t width = places.message_bytes;
  std::vector<uint8_t> sample(places.count() * width);
  check(cudaMemcpy2D(sample.data(), width,
                     static_cast<const uint8_t*>(device_data) + places.number(0) * width,
                     SpotCheck::Places::kEvery * width, width, places.count(),
                     cudaMemcpyDeviceToHost),
        kFailure);
  return sample;
}

}  // namespace warpseal::bench
