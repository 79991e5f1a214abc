#pragma once

#include <deque>
#include <map>
#include <variant>

#include "pipeline/control/key_workers.h"
#include "pipeline/ipsec/sa.h"

namespace warpseal {

struct SaSecrets {
  ConstBytes key;
  ConstBytes auth_key;
};

struct SaOrder {
  Direction direction;
  SaSpec spec;
  TunnelHeader header;
  SaSecrets secrets;
};

class Keyring;

// An SA with its keys in an engine. It wipes them when it ends: not before its last job has
// retired, nor while it is building.
class KeyedSa {
 public:
  KeyedSa(Keyring& keyring, const SaOrder& order);
  ~KeyedSa();
  KeyedSa(const KeyedSa&) = delete;
  KeyedSa& operator=(const KeyedSa&) = delete;

  Direction direction() const { return outbound_ ? Direction::kOutbound : Direction::kInbound; }
  OutboundSa& outbound() const { return *outbound_; }
  InboundSa& inbound() const { return *inbound_; }
  Sa& sa() const { return outbound_ ? static_cast<Sa&>(*outbound_) : *inbound_; }
  Volume used() const { return outbound_ ? outbound_->used() : inbound_->used(); }

  // Returns the old one, which lanes may still be reading.
  std::unique_ptr<const TunnelHeader> replace_header(const TunnelHeader& header);
  bool is_building() const { return epochs_ != nullptr && epochs_->is_building(); }

 private:
  friend class Keyring;

  Keyring& keyring_;
  KeySlot key_;
  std::unique_ptr<const TunnelHeader> header_;
  std::unique_ptr<OutboundSa> outbound_;
  std::unique_ptr<InboundSa> inbound_;
  std::unique_ptr<EpochRing> epochs_;
};

// An engine's key slots, and the workers that build their epochs. One thread at a time calls it. It
// outlives its SAs, and is stopped before those that lanes have used end.
class Keyring {
 public:
  Keyring(Engine& engine, size_t key_slots, size_t lanes, size_t key_workers);

  // When it returns, the keys and the first epochs are built. Throws Refusal if they do not fit.
  std::vector<std::unique_ptr<KeyedSa>> make(std::span<const SaOrder> orders);

  // Throws if a key worker has failed.
  void check() { workers_.check(); }
  void stop() { workers_.stop(); }
  const KeyCounters& counters() const { return workers_.counters(); }
  size_t free_slots() const { return free_slots_; }

 private:
  friend class KeyedSa;

  KeySlot take_slots(uint32_t count);
  void wipe_slots(KeySlot first, uint32_t count);

  Engine& engine_;
  size_t slots_;
  size_t free_slots_;
  std::map<uint32_t, uint32_t> free_runs_;    // their lengths, by their first slots
  std::deque<EpochRequests> epoch_requests_;  // by lane
  KeyWorkers workers_;
};

}  // namespace warpseal
