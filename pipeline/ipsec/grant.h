// What lets another thread run ESP's prepare step for a burst. The SA's lane makes a grant, and
// remains the only one that changes the SA.
#pragma once

#include "pipeline/ipsec/esp_input.h"
#include "pipeline/ipsec/esp_output.h"

namespace warpseal::esp {

// Consecutive sequence numbers with their IVs and keys. prepare_output() takes it in place of the
// SA, so its members have the same names.
struct OutputGrant {
  struct Turns {
    OutboundEpochs::Turn take(size_t /*payload_bytes*/) { return all[next++]; }

    size_t next = 0;
    std::array<OutboundEpochs::Turn, limits::kSharedBurst> all;
  };

  // Admits packets with these counted bytes, whose sum is `total`, up to the first that the SA
  // refuses or has no epoch for. Returns how many.
  size_t issue(OutboundSa& sa, std::span<const uint16_t> lengths, size_t total);
  // When the jobs of those have retired.
  void release(OutboundSa& sa, size_t count) const;

  SequenceCounter sequence{true};
  Turns* epochs = nullptr;
  KeySlot key{};
  uint32_t first_id = 0;
  std::atomic<uint16_t> remote_port{0};
  bool has_counter_iv = false;
  OutboundSa::Template outer;
  Turns turns;
};

// prepare_input() takes it in place of the SA, and then refuses all but numbers that were above the
// window when the grant was issued. The SA's lane still has to check each number, in order.
struct InputGrant {
  void issue(InboundSa& sa);
  // When its jobs have retired. Further calls do nothing.
  void release(InboundSa& sa);

  // These two are for a suite with epochs.
  bool use_epoch_key(Job& job) const;
  void note_authentic(KeySlot epoch_key);

  ReplayWindow::Top window;
  Framing framing;
  KeySlot key{};
  Spi spi{};
  bool is_layer2 = false;
  bool has_epochs = false;
  size_t epoch_count = 0;
  std::array<InboundEpochs::Pinned, 16> epochs;
};

}  // namespace warpseal::esp
