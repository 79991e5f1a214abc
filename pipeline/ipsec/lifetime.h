// How much an SA may carry, and for how long (RFC 4301 section 4.4.2.1).
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/time.h"

namespace warpseal {

enum class LifetimeState : uint8_t {
  kValid,
  kSoftExpired,  // it should be replaced
  kHardExpired,  // it may not be used
};

// Of inner IP packets, or of frames at layer 2.
struct Volume {
  uint64_t bytes = 0;
  uint64_t packets = 0;

  Volume with_packet(size_t size) const { return {bytes + size, packets + 1}; }
};

struct Lifetime {
  static constexpr uint64_t kEndless = INT64_MAX;

  struct Limit {
    Volume volume{kEndless, kEndless};
    Duration time = Duration::max();
  };

  LifetimeState state_at(Volume used) const {
    if (used.bytes > hard.volume.bytes || used.packets > hard.volume.packets)
      return LifetimeState::kHardExpired;
    const bool is_due = used.bytes >= soft.volume.bytes || used.packets >= soft.volume.packets;
    return is_due ? LifetimeState::kSoftExpired : LifetimeState::kValid;
  }

  // Up to how many bytes no run of IP packets can wear it any further, or number more than
  // `max_packets`.
  uint64_t quiet_until(Volume used, LifetimeState state, uint64_t max_packets = kEndless) const {
    constexpr uint64_t kMinPacketBytes = 20;
    Volume limit = hard.volume;
    if (state == LifetimeState::kValid) {
      limit = {std::min(limit.bytes, soft.volume.bytes - 1),
               std::min(limit.packets, soft.volume.packets - 1)};
    }
    if (state == LifetimeState::kHardExpired || used.packets > limit.packets) return 0;
    const uint64_t packets =
        std::min({limit.packets - used.packets, max_packets, uint64_t{UINT32_MAX}});
    return std::min(limit.bytes, used.bytes + packets * kMinPacketBytes);
  }

  Limit soft;
  Limit hard;
};

}  // namespace warpseal
