// Ways to encrypt messages in place with SEAL 2.0, the making of each key's tables included.
#pragma once

#include "cipher/bulk/bulk.h"
#include "gpu/cuda_handles.h"
#include "tools/bench/cuda/stream.h"

namespace warpseal::bench {

using SealSecret = std::array<uint8_t, 20>;

struct SealTask {
  Bytes text;  // a whole number of 16 MiB
  std::span<const SealSecret> secrets;
  uint32_t
      messages_per_key;  // 1, or a multiple of 64. A message's index counts from its key's first

  size_t messages() const { return text.size() / kMessageBytes; }
};

void seal_on_one_thread(const SealTask& task);
// The calling thread is the supervisor, and builds the tables ahead of the workers.
void seal_on_workers(const SealTask& task, size_t workers);

// Copies, kernels and copies back overlap in several streams. The text is pinned.
class SealOnGpu {
 public:
  explicit SealOnGpu(size_t max_keys);
  void run(const SealTask& task);

 private:
  static constexpr size_t kChunkBytes = size_t{16} << 20;

  struct Channel {
    gpu::Stream stream = gpu::make_stream();
    gpu::DeviceMemory<Block> chunk = gpu::allocate_on_device<Block>(kChunkBytes / sizeof(Block));
  };

  gpu::DeviceMemory<SealSecret> secrets_;
  std::array<Channel, 4> channels_;
};

}  // namespace warpseal::bench
