#include "pipeline/net/host_traffic.h"

#include "pipeline/net/icmp.h"
#include "pipeline/net/ndp.h"
#include "pipeline/net/tcp.h"
#include "pipeline/net/udp.h"

namespace warpseal {
namespace {

constexpr uint16_t kIkePort = 500;
constexpr uint16_t kBgpPort = 179;
constexpr uint16_t kFirstEphemeralPort = 32768;                 // in Linux, by default
constexpr std::array<uint16_t, 3> kBfdPorts{3784, 3785, 4784};  // RFC 5881, RFC 5883

bool is_icmp_of(const NextLayer& next, uint8_t ipv4_type, uint8_t ipv6_type) {
  return (next.starts(protocol::kIcmp, 1) && next.bytes[0] == ipv4_type) ||
         (next.starts(protocol::kIcmpv6, 1) && next.bytes[0] == ipv6_type);
}

// RFC 3376, RFC 3810: VRRP's groups have to be joined.
bool manages_groups(const NextLayer& next) {
  constexpr std::array<uint8_t, 4> kListenerTypes{130, 131, 132, 143};
  return next.protocol == protocol::kIgmp ||
         (next.starts(protocol::kIcmpv6, 1) &&
          std::ranges::count(kListenerTypes, next.bytes[0]) != 0);
}

std::optional<HostTraffic> either_way(const IpPacket& ip, bool to_host, bool nat_port) {
  const NextLayer next = ip.next_layer();
  if (next.protocol == protocol::kVrrp) return HostTraffic::kVrrp;
  if (next.protocol == protocol::kOspf) return HostTraffic::kOspf;
  if (manages_groups(next)) return HostTraffic::kOther;
  if (!ip.destination().is_unicast()) return std::nullopt;
  // Whether it is depends on its first.
  if (next.is_later_fragment && next.protocol == protocol::kUdp) return HostTraffic::kIke;
  if (next.is_later_fragment || next.bytes.size() < 4) return std::nullopt;

  const uint16_t from = load_be16(next.bytes.data());
  const uint16_t to = load_be16(&next.bytes[2]);
  if (next.protocol == protocol::kTcp && (from == kBgpPort || to == kBgpPort)) {
    return HostTraffic::kBgp;
  }
  if (next.protocol == protocol::kUdp) {
    const uint16_t own = to_host ? to : from;
    if (own == kIkePort || own == protocol::kNatPort || nat_port) return HostTraffic::kIke;
    if (std::ranges::count(kBfdPorts, to) != 0) return HostTraffic::kBfd;
  }
  const bool is_our_ping = to_host ? is_icmp_of(next, 0, 129) : is_icmp_of(next, 8, 128);
  return is_our_ping ? std::optional(HostTraffic::kOther) : std::nullopt;
}

}  // namespace

std::optional<HostTraffic> traffic_to_host(const IpPacket& ip, bool nat_port) {
  const auto offender = icmp::offender_in(ip);
  if (!offender) return either_way(ip, true, nat_port);
  return traffic_from_host(*offender, false) ? std::optional(HostTraffic::kOther) : std::nullopt;
}

std::optional<HostTraffic> traffic_from_host(const IpPacket& ip, bool nat_port) {
  return either_way(ip, false, nat_port);
}

std::optional<HostTraffic> traffic_to_interface(const IpPacket& ip) {
  const NextLayer next = ip.next_layer();
  if (next.protocol == protocol::kOspf) return HostTraffic::kOspf;
  if (!ip.destination().is_unicast()) return std::nullopt;
  // Linux reassembles nothing without the first fragment, and nothing that overlaps.
  bool is_allowed = next.is_later_fragment || is_icmp_of(next, 8, 128) ||
                    is_icmp_of(next, 0, 129) || icmp::offender_in(ip);
  if (next.starts(protocol::kTcp, tcp::kHeaderBytes)) {
    const uint16_t from = load_be16(next.bytes.data());
    const uint16_t to = load_be16(&next.bytes[2]);
    is_allowed = (next.bytes[tcp::kFlagsAt] & (tcp::kSyn | tcp::kAck)) != tcp::kSyn;
    if (to == kBgpPort || (from == kBgpPort && is_allowed)) return HostTraffic::kBgp;
  } else if (next.starts(protocol::kUdp, udp::kHeaderBytes)) {
    const uint16_t to = udp::destination_port(next.bytes);
    if (std::ranges::count(kBfdPorts, to) != 0) return HostTraffic::kBfd;
    is_allowed = to >= kFirstEphemeralPort;
  }
  return is_allowed ? std::optional(HostTraffic::kOther) : std::nullopt;
}

bool is_chatter(Bytes frame) {
  if (frame.size() < ethernet::kHeaderBytes) return false;
  const uint16_t type = ethernet::type(frame);
  if (type != ethernet::kTypeIpv4 && type != ethernet::kTypeIpv6) return true;
  const auto ip =
      IpPacket::parse(frame.subspan(ethernet::kHeaderBytes), type == ethernet::kTypeIpv6);
  if (!ip) return false;
  return ndp::Message::is_in(*ip) ||
         (!ip->destination().is_unicast() && ip->next_layer().protocol != protocol::kVrrp);
}

std::optional<Mac> group_mac_of(const Address& destination) {
  if (destination.is_ipv6) {
    if (destination.high >> 56 != 0xff) return std::nullopt;
    return ndp::mac_of_group(destination);
  }
  const uint32_t bits = destination.ipv4().bits;
  if (bits >> 28 != 0xe) return std::nullopt;
  Mac mac{0x01, 0x00};
  store_be32(&mac[2], 0x5e00'0000 | (bits & 0x7f'ffff));
  return mac;
}

}  // namespace warpseal
