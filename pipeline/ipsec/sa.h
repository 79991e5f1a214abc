// Security associations. What changes in one with each packet is written by its lane alone, and
// lies in cache lines of its own.
#pragma once

#include "common/prefetch.h"
#include "pipeline/engine/job.h"
#include "pipeline/ipsec/input_errors.h"
#include "pipeline/ipsec/lifetime.h"
#include "pipeline/ipsec/path_mtu.h"
#include "pipeline/ipsec/quick_pass.h"
#include "pipeline/ipsec/replay_window.h"
#include "pipeline/ipsec/sequence_counter.h"
#include "pipeline/ipsec/tunnel_header.h"

namespace warpseal {

class InboundEpochs;
class OutboundEpochs;
struct Tunnel;

enum class Spi : uint32_t {};

// All that stays the same about an SA, but for its keys.
struct SaSpec {
  static constexpr uint32_t kWholeTunnel = 0;

  Spi spi;
  const Suite* suite;
  bool esn;
  uint32_t replay_window = 0;
  uint64_t epoch_bytes = 0;
  uint32_t epoch_slots = 0;  // they follow the SA's own key slot, which then serves only to verify
  uint32_t lane = 0;
  uint32_t group = kWholeTunnel;  // else it carries what that group's policies cover
  Lifetime lifetime = {};
};

// A passage is never changed, but replaced in the revision given.
struct DatedHeader : TunnelHeader {
  uint64_t revision;
};

struct Sa {
  static constexpr uint16_t kNoSeat = UINT16_MAX;

  Sa(const SaSpec& sa_spec, const DatedHeader& first) : spec(sa_spec), current_header(&first) {}

  const DatedHeader& header() const { return *current_header.load(std::memory_order_acquire); }

  const SaSpec spec;
  // The supervisor writes these; after the first, it withdraws the quick pass.
  std::atomic<const DatedHeader*> current_header;
  std::atomic<bool> is_retired{false};  // lanes can no longer find it

  // The lane's.
  LifetimeState state = LifetimeState::kValid;
  LifetimeState reported_state = LifetimeState::kValid;
  uint16_t first_waiting = kNoSeat;  // its queue in the waiting room
  uint16_t last_waiting = kNoSeat;
  Counter stalls;  // packets that waited for their epoch
};

struct OutboundSa : Sa {
  // What the quick path reads, within one cache line.
  struct Sending {
    Ipv4Template outer{{}, {}, 0};
    esp::Framing framing;
    Ipv4 remote = {};
    Spi spi;
    uint32_t first_id;
    KeySlot key;
    uint32_t quick_mtu = 0;  // up to it, `outer` is all that an IPv4 packet needs
    uint32_t lane;
    bool has_counter_iv;
  };
  static_assert(sizeof(Sending) <= kCacheLineBytes);

  OutboundSa(const SaSpec& sa_spec, const DatedHeader& first, KeySlot key);

  Volume used() const { return {bytes.value(), sequence.taken()}; }
  uint16_t path_mtu(const TunnelHeader& header) const { return path.mtu(header.mtu); }
  uint16_t inner_mtu(const TunnelHeader& header) const {
    return header.inner_mtu(*spec.suite, path_mtu(header));
  }

  // Before any packet: takes over what an SA to the same peer has learnt of the way there.
  void inherit(const OutboundSa& earlier);

  // For its lane, which has released that revision: the passage, with `sending` brought up to it.
  const TunnelHeader& follow_passage(uint64_t released) {
    const DatedHeader& current = header();
    if (current.revision != followed_) follow(current, released);
    return current;
  }
  // The same after a change of `path`.
  void follow_path(uint64_t released) { follow(header(), released); }

  // Only to read, since the lane that asks may not be the owner.
  void prefetch() const {
    prefetch_to_read(&sequence);
    prefetch_to_read(&sending);
  }

  alignas(128) SequenceCounter sequence;
  Counter bytes;
  QuickPass pass;
  OutboundEpochs* epochs = nullptr;  // for a suite that has them
  alignas(64) Sending sending;
  alignas(64) PathMtu path;
  Counter remote_port;  // the inbound lane follows a static peer's

 private:
  void follow(const DatedHeader& header, uint64_t released);

  std::optional<uint64_t> followed_;
};

struct InboundSa : Sa {
  InboundSa(const SaSpec& sa_spec, const DatedHeader& first, KeySlot key_slot)
      : Sa(sa_spec, first),
        window(spec.replay_window, spec.esn),
        framing(*spec.suite),
        lane(spec.lane),
        key(key_slot) {}

  const Tunnel& tunnel() const { return *current_tunnel.load(std::memory_order_acquire); }
  Volume used() const { return {bytes.value(), packets.value()}; }
  void count(size_t packet_bytes) {
    packets.add();
    bytes.add(packet_bytes);
  }

  void prefetch() const {
    prefetch_to_read(&window);
    prefetch_to_read(&framing);
  }

  std::atomic<const Tunnel*> current_tunnel{nullptr};
  std::atomic<uint64_t> former_identity{UINT64_MAX};  // of its tunnel
  Instant next_mapping_report;
  InputErrors errors;
  uint32_t esn_reach = 0;  // of the last search

  alignas(128) ReplayWindow window;
  Counter packets;
  Counter bytes;
  QuickPass pass;
  alignas(64) const esp::Framing framing;  // of the ESP alone
  const uint32_t lane;
  const KeySlot key;
  InboundEpochs* epochs = nullptr;
  AddressRange recent_selector;  // while `pass` holds, IPv4 packets within it need no other check
};

}  // namespace warpseal
