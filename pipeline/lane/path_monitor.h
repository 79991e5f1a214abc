#pragma once

#include "pipeline/ipsec/sad.h"
#include "pipeline/ipsec/tunnel_table.h"
#include "pipeline/net/icmp.h"
#include "pipeline/stack/ip_output.h"

namespace warpseal {

// Looks after the paths of the SAs that one lane sends on: their MTUs (RFC 1191, RFC 8201) and
// their NAT mappings (RFC 3948 section 4).
class PathMonitor {
 public:
  PathMonitor(uint32_t lane, IpOutput& output, const PacketPool& pool, Accounting& stats)
      : lane_(lane), output_(output), pool_(pool), stats_(stats) {}

  // The SA whose packet the report is about, or null.
  static OutboundSa* find_sender(const icmp::TooBig& report, const Sad& sad,
                                 const TunnelTable& tunnels);
  // On that SA's lane.
  static void lower_mtu(OutboundSa& sa, const icmp::TooBig& report, Instant now);
  // Visits a share of the busy tunnels; call it about once a millisecond.
  void tick(const TunnelTable& tunnels, Instant now);

 private:
  // Says whether the SA needs no more visits until it sends again.
  bool visit(OutboundSa& sa, Instant now);
  void send_keepalive(OutboundSa& sa, Instant now);

  uint32_t lane_;
  IpOutput& output_;
  const PacketPool& pool_;
  Accounting& stats_;
  size_t next_ = 0;
  Instant next_round_;
};

}  // namespace warpseal
