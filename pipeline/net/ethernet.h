// Ethernet II headers. Callers have checked that the frame holds one.
#pragma once

#include "common/address.h"
#include "common/bytes.h"

namespace warpseal {

// A frame's VLAN IDs, with 0 for a tag that it lacks. A lone tag is the inner one.
struct Vlan {
  static constexpr uint16_t kIdMask = 0xfff;

  uint16_t outer = 0;
  uint16_t inner = 0;

  bool is_tagged() const { return inner != 0; }
  uint16_t first_id() const { return outer != 0 ? outer : inner; }
  auto operator<=>(const Vlan&) const = default;
};

}  // namespace warpseal

namespace warpseal::ethernet {

inline constexpr size_t kHeaderBytes = 14;
inline constexpr uint16_t kTypeIpv4 = 0x0800;
inline constexpr uint16_t kTypeArp = 0x0806;
inline constexpr uint16_t kTypeIpv6 = 0x86dd;
inline constexpr uint16_t kTypeVlan = 0x8100;
inline constexpr uint16_t kTypeQinq = 0x88a8;
inline constexpr size_t kTagBytes = 4;
// IEEE 802.1Q, 802.1ad, and what switches used before that.
inline constexpr std::array<uint16_t, 3> kTagTypes{kTypeVlan, kTypeQinq, 0x9100};

constexpr bool is_tag(uint16_t ether_type) {
  return std::ranges::find(kTagTypes, ether_type) != kTagTypes.end();
}
constexpr uint16_t type_of_ip(bool is_ipv6) {
  return is_ipv6 ? kTypeIpv6 : kTypeIpv4;
}

inline Mac destination(ConstBytes frame) {
  return load_native<Mac>(frame.data());
}
inline Mac source(ConstBytes frame) {
  return load_native<Mac>(&frame[6]);
}
inline uint16_t type(ConstBytes frame) {
  return load_be16(&frame[12]);
}

inline bool begins_with_tag(ConstBytes frame) {
  return frame.size() >= kHeaderBytes + kTagBytes && is_tag(type(frame));
}
// What an MTU counts: all that follows the header and its tags.
inline size_t payload_length(ConstBytes frame) {
  while (begins_with_tag(frame)) frame = frame.subspan(kTagBytes);
  return frame.size() - kHeaderBytes;
}

// The address as the low bytes of a word, which takes fewer instructions to compare.
inline uint64_t word_of(const Mac& mac) {
  return load_native<uint32_t>(mac.data()) | uint64_t{load_native<uint16_t>(&mac[4])} << 32;
}
inline bool is_addressed_to(const uint8_t* frame, uint64_t mac_word) {
  return (load_native<uint64_t>(frame) ^ mac_word) << 16 == 0;
}

inline void write_header(Bytes frame, const Mac& to, const Mac& from, uint16_t ether_type) {
  store_native(frame.data(), to);
  store_native(&frame[6], from);
  store_be16(&frame[12], ether_type);
}

}  // namespace warpseal::ethernet
