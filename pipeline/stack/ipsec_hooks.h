#pragma once

#include "common/drop_reason.h"
#include "common/time.h"
#include "pipeline/stack/topology.h"

namespace warpseal {

// All that the stack needs of IPsec. The lane provides it.
class IpsecHooks {
 public:
  // Whether a tunnel has its ESP on that UDP port.
  virtual bool listens_on(uint16_t udp_port) const = 0;
  // Whether a packet from that interface's address must not be sent in the clear.
  virtual bool protects(const IpPacket& ip, const Interface& from, Instant now) = 0;
  // Of any tunnel's interface in that VRF.
  virtual std::optional<Address> tunnel_address(VrfId vrf, bool is_ipv6) const = 0;
  // Takes a packet of the gateway's own, which then leaves encrypted or not at all.
  virtual void send_through_tunnel(rte_mbuf* packet, InterfaceId from, VrfId vrf) = 0;
  // The same for one with a TunnelTag, unless it returns a verdict.
  virtual Verdict send_into_interface(rte_mbuf* packet) = 0;

 protected:
  ~IpsecHooks() = default;
};

}  // namespace warpseal
