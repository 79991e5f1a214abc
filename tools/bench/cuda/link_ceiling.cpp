#include "tools/bench/link_ceiling.h"

#include <array>
#include <numeric>
#include <random>
#include <vector>

#include "common/aligned_memory.h"
#include "common/time.h"
#include "gpu/cuda_handles.h"
#include "tools/bench/cuda/rewrite_kernel.h"

namespace warpseal::bench {
namespace {

using gpu::check;

constexpr size_t kBuffersPerStream = 8192;
constexpr size_t kCopyBytes = size_t{16} << 20;
constexpr int kCallsPerRound = 16;
constexpr const char* kLinkFailure = "cannot measure the link";

using Streams = std::array<gpu::Stream, 2>;

// Random host memory on large pages, one half for each stream.
class HostHalves {
 public:
  explicit HostHalves(size_t half_bytes)
      : half_bytes_(half_bytes), memory_(2 * half_bytes), registered_(memory_.bytes()) {
    std::mt19937_64 random(std::random_device{}());
    const Bytes bytes = memory_.bytes();
    for (size_t at = 0; at < bytes.size(); at += 8) store_native(&bytes[at], random());
  }

  uint8_t* half(size_t index) const { return &memory_.bytes()[index * half_bytes_]; }

 private:
  size_t half_bytes_;
  AlignedMemory memory_;
  gpu::RegisteredMemory registered_;
};

// The median of several rounds, the first of which also warms up.
template <class Enqueue>
double median_gbps(size_t bytes_per_call, const Enqueue& enqueue) {
  std::array<double, 7> rates{};
  for (double& rate : rates) {
    const Instant start = Clock::now();
    for (int call = 0; call < kCallsPerRound; ++call) enqueue();
    check(cudaDeviceSynchronize(), kLinkFailure);
    rate = 8e-9 * kCallsPerRound * static_cast<double>(bytes_per_call) /
           in_seconds(Clock::now() - start);
  }
  std::sort(rates.begin(), rates.end());
  return rates[rates.size() / 2];
}

double measure_copies(const Streams& streams) {
  const HostHalves host(kCopyBytes);
  const auto device = gpu::copy_to_device<uint8_t>({host.half(0), 2 * kCopyBytes});
  return median_gbps(kCopyBytes, [&] {
    check(cudaMemcpyAsync(device.get(), host.half(0), kCopyBytes, cudaMemcpyHostToDevice,
                          streams[0].get()),
          kLinkFailure);
    check(cudaMemcpyAsync(host.half(1), device.get() + kCopyBytes, kCopyBytes,
                          cudaMemcpyDeviceToHost, streams[1].get()),
          kLinkFailure);
  });
}

double measure_in_place(const Streams& streams, std::span<const uint16_t> mix, size_t spread) {
  std::vector<uint16_t> sizes(kBuffersPerStream);
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = mix[i % mix.size()];
  const auto device_sizes = gpu::copy_to_device<uint16_t>(sizes);
  // Spaced about as in the packet pool.
  const auto stride = static_cast<uint32_t>(
      round_up(std::max<size_t>(*std::max_element(mix.begin(), mix.end()), 2048), 1024) + 384);
  const size_t call_bytes = kBuffersPerStream * stride;
  const size_t places = std::max<size_t>(spread / streams.size() / call_bytes, 1);
  const HostHalves host(places * call_bytes);
  size_t calls = 0;
  const size_t bytes = streams.size() * std::accumulate(sizes.begin(), sizes.end(), size_t{0});
  const auto measure = [&](gpu::LinkGate* gate) {
    return median_gbps(bytes, [&] {
      const size_t offset = calls++ % places * call_bytes;
      for (size_t i = 0; i < streams.size(); ++i) {
        const RewriteLaunch launch{host.half(i) + offset, device_sizes.get(), stride,
                                   kBuffersPerStream, gate};
        check(launch_rewrite_kernel(launch, streams[i].get()), kLinkFailure);
      }
    });
  };
  return std::max(measure(nullptr), measure(gpu::allocate_on_device<gpu::LinkGate>(1).get()));
}

bool has_gpu() {
  int devices = 0;
  return cudaGetDeviceCount(&devices) == cudaSuccess && devices != 0;
}

}  // namespace

std::optional<LinkCeiling> measure_link_ceiling(std::span<const uint16_t> sizes) {
  if (!has_gpu()) return std::nullopt;
  const Streams streams{gpu::make_stream(), gpu::make_stream()};
  return LinkCeiling{measure_copies(streams), measure_in_place(streams, sizes, 0)};
}

std::optional<double> measure_link_from_memory(std::span<const uint16_t> sizes, size_t bytes) {
  if (!has_gpu()) return std::nullopt;
  return measure_in_place({gpu::make_stream(), gpu::make_stream()}, sizes, bytes);
}

}  // namespace warpseal::bench
