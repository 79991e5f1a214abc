// A tunnel and its two security associations. What changes in an SA is written by its lane alone,
// and lies in cache lines of its own.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "cipher/suite.h"
#include "common/address.h"
#include "pipeline/engine/job.h"
#include "pipeline/esp/replay_window.h"
#include "pipeline/esp/sequence_counter.h"

namespace warpseal {

class InboundEpochs;
class OutboundEpochs;

enum class Spi : uint32_t {};

struct SaIdentity {
  Spi spi;
  KeySlot key;
  uint32_t lane;
  uint32_t epoch_slots = 0;  // they follow `key`, which then serves only to verify

  uint32_t slots() const { return 1 + epoch_slots; }
  KeySlot slot(uint32_t index) const { return KeySlot{static_cast<uint32_t>(key) + index}; }
};

struct TunnelSpec {
  std::string name;
  Ipv4 local;
  Ipv4 remote;
  std::vector<Prefix> local_subnets;
  std::vector<Prefix> remote_subnets;
  const Suite* suite;
  bool esn;
  uint32_t replay_window;
  uint16_t inner_mtu;
  uint64_t epoch_bytes;
  SaIdentity outbound;
  SaIdentity inbound;

  bool admits_outbound(Ipv4 source, Ipv4 destination) const {
    return covers(remote_subnets, destination) && covers(local_subnets, source);
  }
  // RFC 4301 section 5.2, step 4.
  bool admits_inbound(Ipv4 source, Ipv4 destination) const {
    return covers(remote_subnets, source) && covers(local_subnets, destination);
  }

 private:
  static bool covers(const std::vector<Prefix>& subnets, Ipv4 address) {
    for (const Prefix subnet : subnets) {
      if (subnet.contains(address)) return true;
    }
    return false;
  }
};

struct Traffic {
  Counter packets;
  Counter bytes;   // of inner IP packets
  Counter stalls;  // packets that waited for their epoch

  void add(size_t packet_bytes) {
    packets.add();
    bytes.add(packet_bytes);
  }
};

struct Tunnel {
  explicit Tunnel(TunnelSpec tunnel_spec)
      : spec(std::move(tunnel_spec)), sequence(spec.esn), window(spec.replay_window, spec.esn) {}

  const TunnelSpec spec;
  // The supervisor's, for a suite with epochs.
  OutboundEpochs* outbound_epochs = nullptr;
  InboundEpochs* inbound_epochs = nullptr;
  alignas(64) SequenceCounter sequence;
  Traffic encrypted;
  alignas(64) ReplayWindow window;
  Traffic decrypted;
};

}  // namespace warpseal
