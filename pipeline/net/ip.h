// IP packets of either version (RFC 791, RFC 8200), read and changed in place.
#pragma once

#include "common/limits.h"
#include "pipeline/net/ipv4.h"

namespace warpseal {

inline constexpr size_t kIpv6HeaderBytes = 40;
inline constexpr size_t kIpv6FragmentHeaderBytes = 8;

constexpr size_t ip_header_bytes(bool is_ipv6) {
  return is_ipv6 ? kIpv6HeaderBytes : Ipv4Header::kBytes;
}

// What follows the IP header, with its options or extension headers.
struct NextLayer {
  uint8_t protocol;  // an extension's number, if a fragment or a cut hides the real one
  Bytes bytes;
  bool is_fragment = false;
  bool is_later_fragment = false;  // `bytes` does not begin with the protocol's header
  uint32_t fragment_id = 0;
  uint8_t* fragment_header = nullptr;  // of IPv6

  bool starts(uint8_t wanted, size_t header_bytes) const {
    return protocol == wanted && !is_later_fragment && bytes.size() >= header_bytes;
  }
};

// For bytes that are known to be one whole IPv6 packet.
class Ipv6Packet {
 public:
  explicit Ipv6Packet(Bytes bytes) : bytes_(bytes) {}

  uint8_t traffic_class() const { return static_cast<uint8_t>(load_be16(bytes_.data()) >> 4); }
  uint8_t hop_limit() const { return bytes_[7]; }
  void decrement_hop_limit() const { --bytes_[7]; }

 private:
  Bytes bytes_;
};

class IpPacket {
 public:
  // As the header gives it, or 0 if it is unsound or `data` is shorter. The checksum is not
  // checked.
  static size_t stated_length(ConstBytes data);
  // Bytes past the stated length are not part of the packet.
  static std::optional<IpPacket> parse(Bytes data, bool is_ipv6);
  // For the start of a packet, as an ICMP error quotes it.
  static std::optional<IpPacket> parse_start(Bytes data, bool is_ipv6);

  // For bytes that are known to begin with a whole header.
  explicit IpPacket(Bytes bytes) : bytes_(bytes) {}

  Bytes bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool is_ipv6() const { return bytes_[0] >> 4 == 6; }
  Ipv4Packet ipv4() const { return Ipv4Packet(bytes_); }
  Ipv6Packet ipv6() const { return Ipv6Packet(bytes_); }

  Address source() const { return Address::read(&bytes_[is_ipv6() ? 8 : 12], is_ipv6()); }
  Address destination() const { return Address::read(&bytes_[is_ipv6() ? 24 : 16], is_ipv6()); }
  uint8_t tos() const { return is_ipv6() ? ipv6().traffic_class() : ipv4().tos(); }
  uint8_t ttl() const { return is_ipv6() ? ipv6().hop_limit() : ipv4().ttl(); }
  // Whether a router on the way may fragment it.
  bool may_be_fragmented() const { return !is_ipv6() && !ipv4().dont_fragment(); }

  // RFC 4291 sections 2.5.2, 2.5.3 and 2.5.6.
  bool may_leave_its_link() const {
    const auto is_global = [](const Address& end) {
      return end.is_unicast() && !end.is_link_local();
    };
    return !is_ipv6() || (is_global(source()) && is_global(destination()));
  }

  NextLayer next_layer() const {
    if (is_ipv6()) return skip_extensions();
    const Ipv4Packet ip = ipv4();
    return {ip.protocol(), ip.payload(), ip.is_fragment(), ip.is_later_fragment(), ip.id()};
  }

  // For IPv6 that ends here: the offset of an option or a routing header that forbids taking it
  // (RFC 8200 sections 4.2 and 4.4).
  struct Objection {
    size_t at;
    bool is_option;
    bool wants_report;
  };
  std::optional<Objection> find_objection() const;

  void set_tos(uint8_t value) const {
    if (!is_ipv6()) return ipv4().set_tos(value);
    store_be16(bytes_.data(), (load_be16(bytes_.data()) & 0xf00f) | value << 4);
  }
  void decrement_ttl() const { is_ipv6() ? ipv6().decrement_hop_limit() : ipv4().decrement_ttl(); }

  // Over the pseudo-header and the message: zero if that holds its own correct checksum.
  uint16_t checksum_of(uint8_t number, ConstBytes message) const;

 private:
  NextLayer skip_extensions() const;

  Bytes bytes_;
};

struct IpHeader {
  Address source;
  Address destination;
  uint8_t protocol = 0;
  uint8_t tos = 0;
  uint16_t id = 0;  // these two for IPv4 only
  bool dont_fragment = false;

  size_t size() const { return ip_header_bytes(source.is_ipv6); }
  // At the start of the whole packet.
  IpPacket write(Bytes packet) const;
};

}  // namespace warpseal
