#include <fmt/format.h>

#include <bit>

#include "common/aligned_memory.h"
#include "pipeline/ipsec/random.h"
#include "tools/bench/cuda/device_data.h"
#include "tools/bench/papers/pilsung_kernels.h"
#include "tools/bench/papers/study.h"
#include "tools/testbed/reference_pilsung.h"

namespace warpseal::bench {
namespace {

constexpr const char* kStudyFailure = "the Pilsung study failed";

PilsungRecipe make_recipe() {
  PilsungRecipe recipe{};
  for (unsigned x = 0; x < 256; ++x) {
    const uint8_t substituted = recipe.aes_sbox[x] = aes::substitute(x);
    if (!std::has_single_bit(substituted)) continue;
    for (unsigned key_byte = 0; key_byte < 256; ++key_byte) {
      recipe.moved_bits[key_byte][std::countr_zero(substituted)] =
          pilsung::sboxes()[256 * key_byte + x] ^ PilsungRecipe::kConstant;
    }
  }
  return recipe;
}

std::string published(size_t bytes, bool pinned, bool gpu_tables) {
  if (bytes == 1024 * kMiB && pinned == gpu_tables) return pinned ? "219.9" : "288.7";
  if (bytes != 256 * kMiB || (!pinned && !gpu_tables)) return "";
  return fmt::format("{} times as fast as the first", !pinned ? 1.1 : gpu_tables ? 1.44 : 1.26);
}

class Experiment {
 public:
  explicit Experiment(size_t max_bytes)
      : host_(max_bytes), device_(gpu::allocate_on_device<Block>(max_bytes / sizeof(Block))) {
    fill_randomly(secret_);
    fill_randomly(host_.bytes());
  }

  void pin() { pinned_.emplace(host_.bytes()); }

  // From the key to the ciphertext in device memory.
  double milliseconds(size_t bytes, bool gpu_tables) {
    const ReferencePilsung reference(secret_);
    const SpotCheck::Places places(bytes, kMessageBytes);
    const SpotCheck check(places, places.sample_of(host_.bytes()), [&](size_t, Bytes message) {
      for (size_t at = 0; at < message.size(); at += 16)
        reference.encrypt(&message[at], &message[at]);
    });
    const auto spoil_tables = [&] {
      gpu::check(cudaMemset(sboxes_.get(), 0, sizeof(pilsung::Sboxes)), kStudyFailure);
      gpu::check(cudaDeviceSynchronize(), kStudyFailure);
    };
    return 1e3 * median_wall_seconds(
                     spoil_tables, [&] { encrypt(bytes, gpu_tables); },
                     [&] { check.verify(download_sample(places, device_.get())); });
  }

 private:
  void encrypt(size_t bytes, bool gpu_tables) {
    pilsung::Key key{};
    pilsung::expand_key(secret_, key);
    if (gpu_tables) {
      launch_pilsung_expansion(device_recipe_.get(), key, sboxes_.get());
    } else {
      std::vector<uint8_t> sboxes(sizeof(pilsung::Sboxes));
      for (unsigned i = 0; i < PilsungRecipe::kEntriesOfKey; ++i)
        recipe_.expand(key, i, sboxes.data());
      gpu::check(cudaMemcpy(sboxes_.get(), sboxes.data(), sboxes.size(), cudaMemcpyDefault),
                 kStudyFailure);
    }
    gpu::check(cudaMemcpy(device_.get(), host_.bytes().data(), bytes, cudaMemcpyDefault),
               kStudyFailure);
    launch_pilsung_ecb(
        key, sboxes_.get(),
        {device_.get(), device_.get(), static_cast<uint32_t>(bytes / sizeof(Block))});
    gpu::check(cudaDeviceSynchronize(), kStudyFailure);
  }

  std::array<uint8_t, 32> secret_{};
  PilsungRecipe recipe_ = make_recipe();
  AlignedMemory host_;
  std::optional<gpu::RegisteredMemory> pinned_;
  gpu::DeviceMemory<Block> device_;
  gpu::DeviceMemory<PilsungRecipe> device_recipe_ =
      gpu::copy_to_device<PilsungRecipe>({&recipe_, 1});
  gpu::DeviceMemory<uint8_t> sboxes_ = gpu::allocate_on_device<uint8_t>(sizeof(pilsung::Sboxes));
};

}  // namespace

Study repeat_pilsung_study(const Scope& scope) {
  Study study{"Pilsung, with the upload and without the download", "ms", "an RTX 3060 laptop"};
  if (!scope.has_gpu) return study;
  Experiment experiment(scope.max_bytes);
  for (const bool pinned : {false, true}) {
    if (pinned) experiment.pin();
    for (const bool gpu_tables : {false, true}) {
      for (size_t bytes = std::min(32 * kMiB, scope.max_bytes); bytes <= scope.max_bytes;
           bytes *= 2) {
        study.figures.push_back(
            {fmt::format("{} memory, tables built on the {}", pinned ? "pinned" : "pageable",
                         gpu_tables ? "GPU" : "host"),
             fmt::format("{} MiB", bytes / kMiB), experiment.milliseconds(bytes, gpu_tables),
             published(bytes, pinned, gpu_tables)});
      }
    }
  }
  return study;
}

}  // namespace warpseal::bench
