#include <fmt/format.h>

#include <thread>

#include "cipher/bulk/bulk.h"
#include "common/cores.h"
#include "pipeline/ipsec/random.h"
#include "tools/bench/cuda/device_data.h"
#include "tools/bench/papers/ecb_kernels.h"
#include "tools/bench/papers/study.h"
#include "tools/testbed/reference_cipher.h"

namespace warpseal::bench {
namespace {

void run_on_gpu(size_t bytes, ConstBytes secret, const seed::Key& key, Study& study) {
  const DeviceData data(bytes);
  const SpotCheck check = data.expect(bytes, kMessageBytes, reference_ecb("seed-sha1", secret));
  const auto gbps = [&](const std::function<void()>& enqueue) {
    return 8e-9 * static_cast<double>(bytes) / data.time_and_check(check, enqueue);
  };
  for (const bool shared : {false, true}) {
    for (const bool wide : {false, true}) {
      for (unsigned threads = 64; threads <= 1024; threads *= 2) {
        const char* published = !shared ? "the constant cache serialises warps"
                                : wide  ? "9.5 at best"
                                        : "128-bit loads gain 12.4%";
        study.figures.push_back({fmt::format("S-boxes in {} memory, {}-bit loads",
                                             shared ? "shared" : "constant", wide ? 128 : 32),
                                 fmt::format("{} threads", threads), gbps([&] {
                                   launch_seed_ecb({shared, wide, threads}, key, data.first(bytes));
                                 }),
                                 threads == 64 ? published : ""});
      }
    }
  }
  study.figures.push_back({"ours: a copy for each bank", "1024 threads",
                           gbps([&] { launch_banked_seed_ecb(key, data.first(bytes)); })});
}

// In counter mode, which is what our vector code has. `secret` ends with a salt of zeros.
void run_on_cpu(size_t bytes, ConstBytes secret, const seed::Key& key, Study& study) {
  const size_t threads = std::min<size_t>(8, allowed_cores().size());
  std::vector<uint8_t> text(bytes);
  const auto crypt_share = [&](size_t share) {
    for (size_t number = share; number < bytes / kMessageBytes; number += threads) {
      bulk::routines(bulk::best_path())
          .seed_ctr(key, swap_bytes(Block{0, 0, static_cast<uint32_t>(number), 1}),
                    Bytes(text).subspan(number * kMessageBytes, kMessageBytes));
    }
  };
  const auto cipher = make_reference_cipher("seedctr", secret);
  const auto reference = [&](size_t number, Bytes message) {
    std::array<uint8_t, 8> iv{};
    store_be64(iv.data(), number);
    cipher->crypt({true, iv, {}, message, {}});
  };
  const SpotCheck::Places places(bytes, kMessageBytes);
  std::optional<SpotCheck> check;
  fill_randomly(text);
  const double seconds =
      median_wall_seconds([&] { check.emplace(places, places.sample_of(text), reference); },
                          [&] {
                            std::vector<std::jthread> running;
                            for (size_t i = 0; i < threads; ++i)
                              running.emplace_back(crypt_share, i);
                          },
                          [&] { check->verify(places.sample_of(text)); });
  study.figures.push_back({"CPU, counter mode", fmt::format("{} threads", threads),
                           8e-9 * static_cast<double>(bytes) / seconds, "2.0"});
}

}  // namespace

Study repeat_seed_study(const Scope& scope) {
  Study study{"SEED, a block per thread, kernel only", "Gbps", "a GTX 285; eight Xeon cores"};
  const size_t bytes = std::min(128 * kMiB, scope.max_bytes);
  std::array<uint8_t, 20> secret{};
  fill_randomly(Bytes(secret).first(16));
  seed::Key key{};
  seed::expand_key(Bytes(secret).first(16), key);
  if (scope.has_gpu) run_on_gpu(bytes, Bytes(secret).first(16), key, study);
  run_on_cpu(bytes, secret, key, study);
  return study;
}

}  // namespace warpseal::bench
