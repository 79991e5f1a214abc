#pragma once

#include "pipeline/ipsec/grant.h"
#include "pipeline/ipsec/spd.h"
#include "pipeline/lane/handoff.h"
#include "pipeline/stack/adjacency.h"

namespace warpseal {

// Packets of one outbound SA that a helper lane has received and looked up. The SA's owner numbers
// them, the helper encrypts them, and the owner sends them. The helper keeps the SA and the SPD
// alive throughout. Each lane writes only in its own states.
struct OutputBurst {
  enum class State : uint8_t {
    kWaiting,    // for the owner's grant
    kGranted,    // the helper encrypts
    kEncrypted,  // the owner sends
    kEnded,
  };

  static OutputBurst& in(Handoff::Message message) {
    auto& burst = *reinterpret_cast<OutputBurst*>(message - 1);
    burst.state();  // so that the helper's writes are ordered without the ring's help
    return burst;
  }
  Handoff::Message as_message() { return reinterpret_cast<Handoff::Message>(this) + 1; }

  State state() const { return state_.load(std::memory_order_acquire); }
  void enter(State next) { state_.store(next, std::memory_order_release); }

  // The helper's own.
  OutputBurst* next_of_helper = nullptr;
  uint64_t number = 0;
  size_t submitted = 0;
  size_t completed = 0;

  // From the helper.
  OutboundSa* sa = nullptr;
  const Spd* spd = nullptr;
  size_t count = 0;
  size_t bytes = 0;
  size_t max_payload = 0;  // no packet is longer
  size_t encrypted = 0;    // the first so many packets

  // From the owner. It takes the packets after the granted ones as an ordinary handoff.
  alignas(64) size_t granted = 0;
  Adjacency adjacency;
  esp::OutputGrant grant;

  // The owner's own.
  alignas(64) OutputBurst* next_of_owner = nullptr;
  uint64_t after_job = 0;  // the owner's jobs before this one have lower sequence numbers

  alignas(64) std::array<rte_mbuf*, limits::kSharedBurst> packets;  // with a Packet::Metadata
  std::array<uint16_t, limits::kSharedBurst> lengths;
  std::array<uint16_t, limits::kSharedBurst> policies;

 private:
  alignas(64) std::atomic<State> state_{State::kEnded};
};

}  // namespace warpseal
