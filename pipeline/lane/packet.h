#pragma once

#include "pipeline/ipsec/sa.h"
#include "pipeline/stack/topology.h"

namespace warpseal {

struct FlowEntry;

enum class PacketType : uint8_t {
  kIpv4,
  kIpv6,
  kFrame,  // a whole frame, of a layer-2 tunnel
  kLink,   // ARP, or IP to a multicast MAC address; `data` is the untagged frame
};

template <PacketType kType>
WARPSEAL_HOT uint8_t ttl_of(Bytes ip) {
  return kType == PacketType::kIpv4 ? Ipv4Packet(ip).ttl() : Ipv6Packet(ip).hop_limit();
}

template <PacketType kType>
WARPSEAL_HOT void decrement_ttl(Bytes ip) {
  kType == PacketType::kIpv4 ? Ipv4Packet(ip).decrement_ttl()
                             : Ipv6Packet(ip).decrement_hop_limit();
}

// All that a look-up's answer may depend on.
struct FlowKey {
  // In `tag`. Its low half has the ports or the SPI, and its top the VRF and origin.
  static constexpr unsigned kProtocolShift = 32;
  static constexpr unsigned kShownShift = 40;
  static constexpr unsigned kTypeShift = 42;
  static constexpr uint64_t kEsp = uint64_t{1} << 44;
  static constexpr uint64_t kUncached = uint64_t{1} << 45;  // it depends on more than the key

  PacketType type() const { return static_cast<PacketType>(tag >> kTypeShift & 3); }

  uint64_t tag;
  std::array<uint64_t, 4> addresses;  // as in the header; only IPv6 sets more than the first
};

// What parsing has found out about a packet. The mbuf stays as it came until the packet goes
// somewhere. The record is passed to a call by value, which lets it stay in registers.
struct Packet {
  // What stays with the mbuf while the packet waits in a queue.
  struct Metadata {
    Arrival arrival;
    PacketType type;

    static Metadata of(const rte_mbuf* packet) {
      return load_native<Metadata>(reinterpret_cast<const uint8_t*>(&packet->hash));
    }
    WARPSEAL_HOT void put_on(rte_mbuf* packet) const {
      static_assert(sizeof(Metadata) <= sizeof packet->hash);
      store_native(reinterpret_cast<uint8_t*>(&packet->hash), *this);
    }
  };

  Packet() = default;
  // Field by field. For a copy of the whole, the compiler would keep every record in memory.
  WARPSEAL_HOT Packet(const Packet& from)
      : mbuf(from.mbuf),
        data(from.data),
        length(from.length),
        arrival{from.arrival.interface, from.arrival.origin, from.arrival.role, from.arrival.vrf},
        type(from.type),
        syn(from.syn),
        key{from.key.tag,
            {from.key.addresses[0], from.key.addresses[1], from.key.addresses[2],
             from.key.addresses[3]}},
        flow(from.flow),
        esp(from.esp),
        esp_length(from.esp_length),
        in_udp(from.in_udp),
        outer_tos(from.outer_tos),
        sa(from.sa),
        transport(from.transport) {}
  Packet& operator=(const Packet&) = delete;

  Bytes bytes() const { return {data, length}; }
  IpPacket ip() const { return IpPacket(bytes()); }
  bool is_ip() const { return type <= PacketType::kIpv6; }

  // Makes it the form that queues and the stack take: with metadata, and if it is IP, untagged.
  WARPSEAL_HOT rte_mbuf* to_mbuf() const {
    uint8_t* const frame = frame_of(mbuf).data();
    if (is_ip() && !arrival.is_decrypted() && data != frame + ethernet::kHeaderBytes) {
      std::memmove(data - ethernet::kHeaderBytes, frame, 2 * sizeof(Mac));
    }
    is_ip() ? set_ip(mbuf, bytes()) : set_frame(mbuf, bytes());
    // Field by field, as in the copy constructor.
    Metadata{{arrival.interface, arrival.origin, arrival.role, arrival.vrf}, type}.put_on(mbuf);
    return mbuf;
  }

  rte_mbuf* mbuf = nullptr;
  uint8_t* data = nullptr;
  size_t length = 0;
  Arrival arrival{};
  PacketType type{};
  uint8_t syn = 0;  // not 0 if it may be a TCP SYN
  FlowKey key{};
  const FlowEntry* flow = nullptr;  // where the search for its entry begins

  // Each of the rest is set only for the packets that it names.
  uint8_t* esp = nullptr;  // ESP
  size_t esp_length = 0;
  bool in_udp = false;
  uint8_t outer_tos = 0;    // ESP, and what it held
  InboundSa* sa = nullptr;  // decrypted packets
  uint64_t transport = 0;   // fragments: as in a key's tag
};

}  // namespace warpseal
