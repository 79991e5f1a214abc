#pragma once

#include "pipeline/net/icmp.h"
#include "pipeline/stack/fair_share.h"
#include "pipeline/stack/ip_output.h"
#include "pipeline/stack/ipsec_hooks.h"

namespace warpseal {

// Answers ping and sends ICMP errors, back the way that the packet came. Each method takes the
// packet, unless it returns true.
class IcmpOutput {
 public:
  IcmpOutput(IpOutput& output, IpsecHooks& ipsec, const PacketPool& pool, Accounting& stats);

  void answer_echo(rte_mbuf* packet, Arrival arrival, Instant now);
  // Drops an IP packet and tells its sender.
  void refuse(rte_mbuf* packet, Arrival arrival, Drop reason, icmp::Error error, Instant now);
  // A router's checks (RFC 1812 section 5.2): whether the packet may leave its link, has a hop
  // left, and has at most `max_length` bytes.
  bool may_forward(rte_mbuf* packet, Arrival arrival, size_t max_length, Instant now);

 private:
  // Path MTU discovery has its own, since connections hang without it.
  struct Limits {
    FairRateLimit too_big{limits::kIcmpErrorsPerSecond, limits::kIcmpErrorBurst};
    FairRateLimit others{limits::kIcmpErrorsPerSecond, limits::kIcmpErrorBurst};
  };

  void send_back(rte_mbuf* answer, const rte_mbuf* cause, Arrival arrival, Instant now);

  IpOutput& output_;
  IpsecHooks& ipsec_;
  const PacketPool& pool_;
  Accounting& stats_;
  // For each port and then for the tunnels, so that strangers cannot use up the hosts' share.
  std::vector<Limits> limits_;
};

}  // namespace warpseal
