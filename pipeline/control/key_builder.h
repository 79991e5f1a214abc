#pragma once

#include <openssl/evp.h>

#include "pipeline/engine/engine.h"
#include "pipeline/ipsec/epoch_ring.h"

namespace warpseal {

// Any thread may add to them.
struct KeyCounters {
  std::atomic<uint64_t> built{0};
  std::atomic<uint64_t> nanoseconds{0};
};

// One key worker's tools. Every method may throw.
class KeyBuilder {
 public:
  static constexpr size_t kMaxAtOnce = 16;

  KeyBuilder(Engine& engine, KeyCounters& counters);

  void build(std::span<const KeyLoad> loads);
  // Builds some of the epochs asked for, and says whether there were any.
  bool serve(EpochRequests& requests);

 private:
  using EpochKey = std::array<uint8_t, 32>;

  void derive(const EpochSecret& secret, Epoch epoch, EpochKey& key);

  Engine& engine_;
  KeyCounters& counters_;
  std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)> hmac_{nullptr, EVP_MAC_CTX_free};
};

}  // namespace warpseal
