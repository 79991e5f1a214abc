// IPv4 packets (RFC 791), read and changed in place.
#pragma once

#include <optional>

#include "common/address.h"
#include "common/inlining.h"
#include "pipeline/net/checksum.h"
#include "pipeline/net/protocol.h"

namespace warpseal {

// The low bits of the TOS byte, or of IPv6's traffic class (RFC 3168).
namespace ecn {
inline constexpr uint8_t kNotCapable = 0;
inline constexpr uint8_t kCapable1 = 1;
inline constexpr uint8_t kCapable0 = 2;
inline constexpr uint8_t kCongested = 3;
inline constexpr uint8_t kMask = 3;
}  // namespace ecn

struct Ipv4Header {
  static constexpr size_t kBytes = 20;
  static constexpr uint8_t kDefaultTtl = 64;
  static constexpr uint16_t kDontFragment = 0x4000;

  Ipv4 source;
  Ipv4 destination;
  uint8_t protocol = 0;
  uint16_t total_length = 0;
  uint16_t id = 0;
  uint8_t tos = 0;
  bool dont_fragment = false;

  void write(uint8_t* to) const {
    const uint32_t first = 0x45000000U | uint32_t{tos} << 16 | total_length;
    const uint32_t second = uint32_t{id} << 16 | (dont_fragment ? kDontFragment : 0U);
    const uint32_t third = uint32_t{kDefaultTtl} << 24 | uint32_t{protocol} << 16;
    store_be32(to, first);
    store_be32(to + 4, second);
    store_be32(to + 8, third | fold_checksum(uint64_t{first} + second + third + source.bits +
                                             destination.bits));
    store_be32(to + 12, source.bits);
    store_be32(to + 16, destination.bits);
  }
};

class Ipv4Packet {
 public:
  // The checks of RFC 1812 section 5.2.2; 0 if one fails. Bytes past the total length are not part
  // of the packet: they are Ethernet padding, or ESP's padding for traffic flow confidentiality.
  static size_t valid_length(Bytes data) {
    if (data.size() < Ipv4Header::kBytes) return 0;
    const size_t header = header_length(data);
    const size_t total = load_be16(&data[2]);
    const bool valid = data[0] >> 4 == 4 && header >= Ipv4Header::kBytes && total >= header &&
                       total <= data.size() && checksum(data.first(header)) == 0;
    return valid ? total : 0;
  }
  static std::optional<Ipv4Packet> parse(Bytes data) {
    const size_t length = valid_length(data);
    return length == 0 ? std::nullopt : std::optional(Ipv4Packet(data.first(length)));
  }

  // For a header without options. One's complement addition is addition modulo 0xffff, in either
  // byte order (RFC 1071 section 2).
  WARPSEAL_HOT static bool has_right_checksum(const uint8_t* header) {
    uint64_t sum = load_native<uint64_t>(header);
    // GCC keeps no carry flag from one addition to the next.
    asm("add %1, %0; adc %2, %0; adc $0, %0"
        : "+&r"(sum)
        : "rm"(load_native<uint64_t>(header + 8)), "r"(uint64_t{load_native<uint32_t>(header + 16)})
        : "cc");
    return is_multiple_of_0xffff(sum);
  }

  // For bytes that are known to be one whole packet.
  explicit Ipv4Packet(Bytes bytes) : bytes_(bytes) {}

  Bytes bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  Bytes header() const { return bytes_.first(header_length(bytes_)); }
  Bytes payload() const { return bytes_.subspan(header_length(bytes_)); }

  uint8_t tos() const { return bytes_[1]; }
  uint16_t id() const { return load_be16(&bytes_[4]); }
  bool dont_fragment() const { return (bytes_[6] & 0x40) != 0; }
  bool is_fragment() const { return (load_native<uint16_t>(&bytes_[6]) & htobe16(0x3fff)) != 0; }
  bool is_later_fragment() const { return (load_be16(&bytes_[6]) & 0x1fff) != 0; }
  // Whether its datagram would be longer than any can be.
  bool ends_out_of_range() const {
    return size_t{8} * (load_be16(&bytes_[6]) & 0x1fff) + size() > UINT16_MAX;
  }
  uint8_t ttl() const { return bytes_[8]; }
  uint8_t protocol() const { return bytes_[9]; }
  Ipv4 source() const { return {load_be32(&bytes_[12])}; }
  Ipv4 destination() const { return {load_be32(&bytes_[16])}; }

  void set_tos(uint8_t value) const {
    store_be16(&bytes_[10], updated_checksum(load_be16(&bytes_[10]), tos(), value));
    bytes_[1] = value;
  }
  // RFC 1141, with RFC 1624's correction. The checksum's bytes may be taken in either order.
  // The TTL is not 0.
  void decrement_ttl() const {
    uint32_t word = le32toh(load_native<uint32_t>(&bytes_[8]));  // TTL, protocol, checksum
    if (!usually(word < 0xfffe'0000)) word += 0x1'0000;
    store_native(&bytes_[8], htole32(word + 0x1'0000 - 1));
  }
  void recompute_checksum() const {
    store_be16(&bytes_[10], 0);
    store_be16(&bytes_[10], checksum(header()));
  }

 private:
  static size_t header_length(ConstBytes data) { return size_t{4} * (data[0] & 15); }

  Bytes bytes_;
};

}  // namespace warpseal
