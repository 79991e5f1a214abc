#pragma once

#include "pipeline/net/ip.h"
#include "pipeline/net/side.h"

namespace warpseal {

// What selectors see of a packet (RFC 4301 section 4.4.1.1). "Local" is the plain side's end.
struct Flow {
  // A fragment, or a packet that is cut short, may hide the rest.
  enum class Shown : uint8_t { kAddresses, kProtocol, kPorts };

  static Flow of(const IpPacket& ip, const NextLayer& next, Side from) {
    Flow flow{ip.source(), ip.destination(), 0, 0, next.protocol, Shown::kPorts, from};
    const bool has_ports = protocol::has_ports(next.protocol);
    if (ip.is_ipv6() && protocol::is_extension(next.protocol)) {
      flow.shown = Shown::kAddresses;
    } else if (has_ports && next.starts(next.protocol, 4)) {
      flow.local_port = load_be16(next.bytes.data());
      flow.remote_port = load_be16(&next.bytes[2]);
    } else if (protocol::is_icmp(next.protocol) && next.starts(next.protocol, 2)) {
      flow.local_port = flow.remote_port = load_be16(next.bytes.data());  // the type and code
    } else if (has_ports || protocol::is_icmp(next.protocol)) {
      flow.shown = Shown::kProtocol;
    }
    if (from == Side::kCipher) {
      std::swap(flow.local, flow.remote);
      std::swap(flow.local_port, flow.remote_port);
    }
    return flow;
  }

  bool operator==(const Flow&) const = default;

  Address local;
  Address remote;
  uint16_t local_port = 0;
  uint16_t remote_port = 0;
  uint8_t protocol = 0;
  Shown shown = Shown::kAddresses;
  Side from = Side::kPlain;
};

}  // namespace warpseal
