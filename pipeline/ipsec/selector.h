// Traffic selectors as IKEv2 negotiates them (RFC 7296 section 3.13.1).
#pragma once

#include "pipeline/ipsec/flow.h"
#include "pipeline/ipsec/policy.h"

namespace warpseal {

// One end of a flow.
struct Selector {
  static constexpr uint8_t kAnyProtocol = 0;

  static Selector of(const Prefix& subnet) { return {subnet.network().address, subnet.last()}; }

  bool looks_only_at_addresses() const { return protocol == kAnyProtocol && ports == PortRange{}; }
  bool contains(const Prefix& subnet) const {
    return looks_only_at_addresses() && first <= subnet.network().address && subnet.last() <= last;
  }
  bool overlaps(const Selector& other) const { return first <= other.last && other.first <= last; }

  bool covers(const Address& address, uint16_t port, const Flow& flow) const {
    using enum Flow::Shown;
    return first <= address && address <= last &&
           (protocol == kAnyProtocol || (flow.shown != kAddresses && flow.protocol == protocol)) &&
           (ports == PortRange{} ||
            (flow.shown == kPorts && ports.first <= port && port <= ports.last));
  }

  // The shortest prefix length at which the range is made of whole prefixes.
  uint8_t granularity() const {
    uint8_t bits = 0;
    while (Prefix{first, bits}.network().address != first || Prefix{last, bits}.last() != last) {
      ++bits;
    }
    return bits;
  }

  bool operator==(const Selector&) const = default;

  Address first;
  Address last;
  uint8_t protocol = kAnyProtocol;
  PortRange ports = {};  // for ICMP, the type in the high byte and the code in the low one
};

// Gives some of a negotiated tunnel's flows to one group of its SAs.
struct GroupPolicy {
  uint32_t group;
  Selector local;
  Selector remote;

  bool covers(const Flow& flow) const {
    return local.covers(flow.local, flow.local_port, flow) &&
           remote.covers(flow.remote, flow.remote_port, flow);
  }
  bool operator==(const GroupPolicy&) const = default;
};

}  // namespace warpseal
