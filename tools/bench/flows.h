// The hosts behind the two gateways, and the UDP flows between them.
#pragma once

#include <vector>

#include "common/address.h"
#include "tools/bench/options.h"

namespace warpseal::bench {

// Numbers the hosts within the benchmarking ranges of RFC 2544 and RFC 5180.
struct AddressPlan {
  static constexpr uint8_t kGateway = 1;  // this and the next two are on the plain port's link
  static constexpr uint8_t kFirstLocalHost = 2;
  static constexpr uint8_t kLocalHosts = 250;
  static constexpr unsigned kRemoteHostBits = 16;

  Address local_host(uint32_t number) const {  // 198.18.0.0 or 2001:2:0:1::
    return is_ipv6 ? Address(0x2001'0002'0000'0001, number) : Ipv4{0xc612'0000 + number};
  }
  Address remote_host(uint32_t number) const {  // 198.19.0.0 or 2001:2:0:2::
    return is_ipv6 ? Address(0x2001'0002'0000'0002, number) : Ipv4{0xc613'0000 + number};
  }
  Prefix remote_subnet(uint32_t first_host, unsigned host_bits) const {
    return {remote_host(first_host), static_cast<uint8_t>((is_ipv6 ? 128 : 32) - host_bits)};
  }

  bool is_ipv6;
};

struct Flow {
  // Flows keep clear of these ports, so policies that list them match nothing.
  static constexpr uint16_t kFirstUnusedPort = 2048;
  static constexpr uint16_t kLastUnusedPort = 32767;
  static constexpr size_t kMaxCount = 4'000'000;

  uint16_t tunnel;
  uint16_t remote_host;
  uint16_t source_port;
  uint16_t destination_port;
  uint8_t local_host;
};

// The size of each tunnel's remote subnet, when the tunnels share out all remote hosts.
unsigned host_bits_per_tunnel(size_t tunnels);

// The packets of one group and direction that arrive on one receive queue.
struct PacketStream {
  size_t group;
  size_t queue;  // that of the group's own lane has the group's number
  // In the shuffled order in which they are sent. For ESP, the list takes its tunnels in turn, also
  // across its end, so it repeats a flow where --flows does not divide evenly.
  std::vector<Flow> flows;
  size_t tunnels;
  double share;                      // of its direction's packets, at a set rate
  std::optional<uint64_t> period{};  // after so many packets, their content repeats
};

// Without --flows, each tunnel has one remote host, and one flow in each of its streams.
std::vector<PacketStream> make_streams(const GatewayOptions& options, bool is_esp);

}  // namespace warpseal::bench
