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

  // The bytes up to which no run of packets takes this past `limit`, so that one test covers both.
  uint64_t bytes_until(Volume limit) const {
    constexpr uint64_t kMinPacketBytes = 14;
    const uint64_t left = std::min<uint64_t>(limit.packets - packets, UINT32_MAX);
    return std::min(limit.bytes, bytes + left * kMinPacketBytes);
  }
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

  // The largest volume at which an SA is still in that state.
  Volume volume_within(LifetimeState state) const {
    if (state == LifetimeState::kHardExpired) return {};
    if (state == LifetimeState::kSoftExpired) return hard.volume;
    return {std::min(hard.volume.bytes, soft.volume.bytes - 1),
            std::min(hard.volume.packets, soft.volume.packets - 1)};
  }

  Limit soft;
  Limit hard;
};

}  // namespace warpseal
