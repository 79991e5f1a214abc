#pragma once

#include "pipeline/net/host_traffic.h"
#include "pipeline/stack/fair_share.h"
#include "pipeline/stack/ip_output.h"
#include "pipeline/stack/ipsec_hooks.h"

namespace warpseal {

// One lane's end of the host ports: it punts packets to Linux, and injects those that Linux sends.
// Linux sees a link without neighbours: its packets go by the gateway's own routes and neighbours.
class Punt {
 public:
  Punt(IpOutput& output, IpsecHooks& ipsec, Accounting& stats);

  // For an IP packet to one of our addresses or to a group. If Linux is to have it, this takes it.
  bool punt(rte_mbuf* packet, Arrival arrival, Instant now);
  // For one that has come out of that tunnel for its interface. This takes it.
  void punt_from_tunnel(rte_mbuf* packet, Arrival arrival, uint64_t tunnel, Instant now);
  // On one lane, about once a millisecond.
  void inject(Instant now);

 private:
  struct PortState {
    // Each kind has its own, each way, so that a flood of IKE cannot starve VRRP or BFD.
    std::vector<FairRateLimit> limits;
    std::array<uint64_t, 16> first_fragments{};  // that Linux has sent last
  };

  bool is_nat_port(const IpPacket& ip, Role role, size_t port_offset) const;
  bool is_within_rate(PortId port, bool to_host, HostTraffic kind, const Address& peer,
                      Instant now);
  bool follows_its_first_fragment(const IpPacket& ip, PortId port);
  void enqueue(rte_mbuf* packet, Arrival arrival, const HostQueues& host, bool is_within_rate);
  void inject_into_tunnels();
  Verdict inject(rte_mbuf* packet, PortId port, Instant now);

  IpOutput& output_;
  IpsecHooks& ipsec_;
  Accounting& stats_;
  std::vector<PortState> ports_;
  std::vector<FairRateLimit> tunnel_limits_;  // by kind; each tunnel is one sender
};

}  // namespace warpseal
