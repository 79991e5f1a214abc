#include <fmt/format.h>

#include "pipeline/ipsec/random.h"
#include "tools/bench/cuda/device_data.h"
#include "tools/bench/papers/ecb_kernels.h"
#include "tools/bench/papers/study.h"

namespace warpseal::bench {

Study repeat_aes_study(const Scope& scope) {
  Study study{"AES-128-ECB with T-tables in shared memory, kernel only", "Gbps", "a GTX 1080"};
  if (!scope.has_gpu) return study;
  std::array<uint8_t, 16> secret{};
  fill_randomly(secret);
  aes::Key expanded{};
  aes::expand_key(secret, expanded);
  const aes::Key128 key = aes::Key128::of(expanded);
  const auto device_key = gpu::copy_to_device<aes::Key128>({&key, 1});
  const size_t most = std::min(512 * kMiB, scope.max_bytes);
  const DeviceData data(most);

  for (size_t bytes = 16 * kMiB; bytes <= most; bytes *= 2) {
    const SpotCheck check = data.expect(bytes, kMessageBytes, reference_ecb("aes128-sha1", secret));
    const auto add = [&](std::string variant, const std::function<void()>& enqueue) {
      study.figures.push_back(
          {std::move(variant), fmt::format("{} MiB", bytes / kMiB),
           8e-9 * static_cast<double>(bytes) / data.time_and_check(check, enqueue)});
    };
    for (const auto& [keys, place] : {std::pair(KeysIn::kGlobalMemory, "in global memory"),
                                      std::pair(KeysIn::kSharedMemory, "in shared memory"),
                                      std::pair(KeysIn::kWarpShuffle, "by warp shuffle")}) {
      for (const unsigned blocks : {1, 2, 4, 8}) {
        const AesVariant variant{keys, blocks};
        add(fmt::format("keys {}, {} B a thread", place, 16 * blocks),
            [&] { launch_aes_ecb(variant, device_key.get(), data.first(bytes)); });
        if (keys == KeysIn::kSharedMemory && blocks == 2 && bytes == most) {
          study.figures.back().published = "277, their best";
        }
      }
    }
    add("ours: a copy for each bank", [&] { launch_banked_aes_ecb(key, data.first(bytes)); });
  }
  return study;
}

}  // namespace warpseal::bench
