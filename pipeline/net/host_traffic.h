// What the gateway's own Linux may send and receive. Nothing else passes a host port, so neither a
// route nor a forwarding switch in Linux can open a way around the tunnels.
#pragma once

#include "pipeline/net/ip.h"

namespace warpseal {

enum class HostTraffic : uint8_t { kIke, kVrrp, kBgp, kBfd, kOspf, kOther };
inline constexpr size_t kHostTrafficKinds = static_cast<size_t>(HostTraffic::kOther) + 1;

// The caller has seen to the gateway's own address. `nat_port` says whether a tunnel has its ESP on
// the UDP port at that end.
std::optional<HostTraffic> traffic_to_host(const IpPacket& ip, bool nat_port);
std::optional<HostTraffic> traffic_from_host(const IpPacket& ip, bool nat_port);

// For a tunnel's interface. Besides the routing protocols and ping, it lets through only what can
// be an answer, so a peer can open no other service.
std::optional<HostTraffic> traffic_to_interface(const IpPacket& ip);

// Whether a frame from Linux is one that it sends on any link unasked, and does not miss: ARP,
// neighbour discovery, and multicasts and broadcasts other than VRRP.
bool is_chatter(Bytes frame);

// Of a multicast destination (RFC 1112 section 6.4; RFC 2464 section 7).
std::optional<Mac> group_mac_of(const Address& destination);

}  // namespace warpseal
