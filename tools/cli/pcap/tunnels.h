#pragma once

#include "daemon/gateway/rib.h"
#include "pipeline/control/keyring.h"
#include "pipeline/ipsec/spd.h"

namespace warpseal::cli {

// A configuration's tunnels and policies, with their static keys in an engine, but none of the
// daemon's state. DPDK is started, and the engine has key_slots_filled().
class Tunnels {
 public:
  struct Receiver {
    InboundSa* sa;
    Direction direction;  // outbound, if it opens what its tunnel has sent
  };

  Tunnels(const Config& config, Engine& engine, bool encrypts);
  ~Tunnels() { keyring_.stop(); }

  const TunnelTable& index() const { return index_; }
  const Spd& spd() const { return spd_; }
  // In the main VRF, by the file's routes.
  const RouteTable& routes() const { return rib_.tables()[index_of(VrfId::kMain)]; }
  Flows flows_of(const IpPacket& ip, Direction direction, Instant now) {
    return fragments_.flows_of(ip, direction, now);
  }
  // To encrypt: by tunnel, and null for one that is negotiated.
  const std::vector<OutboundSa*>& senders() const { return senders_; }
  // To decrypt: one for each SA of either direction.
  const std::vector<Receiver>& receivers() const { return receivers_; }
  // Throws if a key worker has failed.
  void check() { keyring_.check(); }

 private:
  std::shared_ptr<TunnelTable> table_;
  TunnelTable& index_ = *table_;
  Spd spd_;
  Rib rib_;
  FragmentTracker fragments_;
  Keyring keyring_;
  std::vector<std::unique_ptr<KeyedSa>> sas_;
  std::vector<OutboundSa*> senders_;
  std::vector<Receiver> receivers_;
};

}  // namespace warpseal::cli
