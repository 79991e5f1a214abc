#pragma once

#include <bit>
#include <vector>

#include "common/direction.h"
#include "common/time.h"
#include "common/vrf.h"
#include "pipeline/net/ip.h"

namespace warpseal {

// What selectors see of a packet (RFC 4301 section 4.4.1.1). "Local" is the protected side's end.
struct Flow {
  // A fragment, or a packet that is cut short, may hide the rest.
  enum class Shown : uint8_t { kPorts, kProtocol, kAddresses };

  static Flow of(const IpPacket& ip, Direction direction);
  // If the packet is an ICMP error: the flow that it is about.
  static std::optional<Flow> quoted_in(const IpPacket& ip, Direction direction);

  bool operator==(const Flow&) const = default;

  Address local;
  Address remote;
  uint16_t local_port = 0;
  uint16_t remote_port = 0;
  uint8_t protocol = 0;
  Shown shown = Shown::kAddresses;
  Direction direction = Direction::kOutbound;
  VrfId vrf = VrfId::kMain;
};

inline uint64_t hash_of(const Flow& flow) {
  const uint64_t transport =
      uint64_t{flow.protocol} << 32 | uint64_t{flow.local_port} << 16 | flow.remote_port;
  return flow.local.hash() + std::rotl(flow.remote.hash(), 21) + transport * 0xd6e8feb86659fd93;
}

// All that the SPD needs of one packet.
struct Flows {
  Flows in(VrfId vrf) const {
    Flows moved = *this;
    moved.own.vrf = vrf;
    if (moved.quoted) moved.quoted->vrf = vrf;
    return moved;
  }

  Flow own;
  std::optional<Flow> quoted = {};
};

// How much of a flow some selectors look at. They treat flows alike that differ only in the rest.
struct FlowMask {
  static constexpr std::array<uint8_t, 2> kAllBits{32, 128};

  void add(const Prefix& local, const Prefix& remote);
  void add(const FlowMask& other);
  bool operator==(const FlowMask&) const = default;

  std::array<uint8_t, 2> local_bits{};  // of IPv4, and of IPv6
  std::array<uint8_t, 2> remote_bits{};
  bool has_transport = false;  // the protocol or the ports
};

// Gives later fragments the ports of their first (RFC 4301 sections 7.3 and 7.4). One thread shows
// it each packet once, in order.
class FragmentTracker {
 public:
  Flow flow_of(const IpPacket& ip, Direction direction, Instant now, VrfId vrf = VrfId::kMain);
  Flows flows_of(const IpPacket& ip, Direction direction, Instant now) {
    return {flow_of(ip, direction, now), Flow::quoted_in(ip, direction)};
  }

 private:
  struct Datagram {
    Flow flow;
    uint32_t id = 0;
    Instant expires;
  };

  std::vector<Datagram> first_fragments_{limits::kTrackedDatagrams};
};

}  // namespace warpseal
