#include "tools/bench/cuda/launch.h"
#include "tools/bench/papers/seal_variants.h"

namespace warpseal::bench {
namespace {

constexpr const char* kFailure = "the SEAL study failed";
constexpr unsigned kThreads = 256;
constexpr uint32_t kMessagesEach = 8;
constexpr uint32_t kPiecesPerMessage = kMessageBytes / seal::kBlockBytes;

// The compressions that the three tables take, five words each; the last two start within one.
constexpr uint32_t kForT = 103;
constexpr uint32_t kForS = 52;
constexpr uint32_t kCompressions = kForT + kForS + 4;

__device__ void make_five_words(const SealSecret& secret, uint32_t number, seal::Key& key) {
  const uint32_t first_word = number < kForT ? 0 : number < kForT + kForS ? 0x1000 : 0x2000;
  const uint32_t skipped = number < kForT ? 0 : number < kForT + kForS ? kForT : kForT + kForS;
  const uint32_t counter = first_word / 5 + number - skipped;
  uint32_t* table = first_word == 0        ? key.t.data()
                    : first_word == 0x1000 ? key.s.data()
                                           : key.r.data();
  const uint32_t size = first_word == 0        ? key.t.size()
                        : first_word == 0x1000 ? key.s.size()
                                               : key.r.size();

  std::array<uint32_t, Sha1::kWords> state{};
  WARPSEAL_UNROLL
  for (unsigned i = 0; i < Sha1::kWords; ++i) {
    state[i] = swap_bytes(reinterpret_cast<const uint32_t*>(secret.data())[i]);
  }
  Sha1::compress(state, ShaBlock<>{counter});
  WARPSEAL_UNROLL
  for (unsigned i = 0; i < Sha1::kWords; ++i) {
    if (const uint32_t at = 5 * counter + i - first_word; at < size) table[at] = state[i];
  }
}

// A block builds the tables of its messages in shared memory, and then encrypts them.
__global__ void seal_messages(const SealSecret* secrets, uint32_t messages_per_key,
                              uint32_t first_message, Block* text) {
  __shared__ seal::Key keys[kMessagesEach];
  const uint32_t first = first_message + blockIdx.x * kMessagesEach;
  const uint32_t own_keys = messages_per_key == 1 ? kMessagesEach : 1;
  for (uint32_t i = threadIdx.x; i < own_keys * kCompressions; i += kThreads) {
    make_five_words(secrets[first / messages_per_key + i / kCompressions], i % kCompressions,
                    keys[i / kCompressions]);
  }
  __syncthreads();
  const uint32_t message = threadIdx.x / kPiecesPerMessage;
  if (message >= kMessagesEach) return;
  Block* own = text + blockIdx.x * kMessagesEach * kMessageBlocks +
               threadIdx.x * (seal::kBlockBytes / sizeof(Block));
  seal::generate<seal::Version::k2>(keys[message % own_keys], (first + message) % messages_per_key,
                                    threadIdx.x % kPiecesPerMessage, seal::kBlockBytes,
                                    [&](uint32_t at, const Block& keystream) {
                                      Block& block = own[at / sizeof(Block)];
                                      block = block ^ keystream;
                                    });
}

}  // namespace

SealOnGpu::SealOnGpu(size_t max_keys) : secrets_(gpu::allocate_on_device<SealSecret>(max_keys)) {}

void SealOnGpu::run(const SealTask& task) {
  gpu::check(
      cudaMemcpy(secrets_.get(), task.secrets.data(), task.secrets.size_bytes(), cudaMemcpyDefault),
      kFailure);
  gpu::check(cudaStreamSynchronize(nullptr), kFailure);
  for (size_t at = 0; at < task.text.size(); at += kChunkBytes) {
    const Channel& channel = channels_[at / kChunkBytes % channels_.size()];
    const auto copy = [&](void* to, const void* from) {
      gpu::check(cudaMemcpyAsync(to, from, kChunkBytes, cudaMemcpyDefault, channel.stream.get()),
                 kFailure);
    };
    copy(channel.chunk.get(), &task.text[at]);
    launch(seal_messages, kChunkBytes / kMessageBytes / kMessagesEach, kThreads, 0,
           channel.stream.get(), secrets_.get(), task.messages_per_key,
           static_cast<uint32_t>(at / kMessageBytes), channel.chunk.get());
    copy(&task.text[at], channel.chunk.get());
  }
  gpu::check(cudaDeviceSynchronize(), kFailure);
}

}  // namespace warpseal::bench
