#include "pipeline/lane/endpoint.h"

#include "pipeline/ipsec/tunnel_mode.h"

namespace warpseal {

rte_mbuf* Endpoint::take(rte_mbuf* packet) {
  IpPacket ip = ip_of(packet);
  if (!context_.interface(Side::kCipher).owns(ip.destination())) {
    router_.carry_out(context_.classifier.decide(ip, Side::kCipher, context_.now), packet,
                      Origin::kCipherLink);
    return nullptr;
  }
  NextLayer next = ip.next_layer();
  if (Reassembler::wants(ip, next)) {
    packet = take_fragment(packet);
    if (packet == nullptr) return nullptr;
    ip = ip_of(packet);
    next = ip.next_layer();
  }
  if (!next.is_fragment) {
    if (next.protocol == protocol::kEsp) return packet;
    if (next.starts(protocol::kUdp, udp::kHeaderBytes) &&
        context_.tunnels().listens_on(udp::destination_port(next.bytes))) {
      return take_udp(packet, next.bytes);
    }
  }
  const auto report = icmp::read_too_big(ip);
  if (!report) {
    responder_.take_own(packet, Origin::kCipherLink);
  } else if (!paths_.take_report(packet, *report) &&
             !responder_.offer_to_host(packet, Origin::kCipherLink)) {
    context_.stats.drop(packet, Side::kCipher, Drop::kStrayIcmp);
  }
  return nullptr;
}

// Later fragments carry no SPI, so all of one peer's meet on one lane: that of its first tunnel,
// among whose whole packets they so keep their place.
rte_mbuf* Endpoint::take_fragment(rte_mbuf* fragment) {
  const Address peer = ip_of(fragment).source();
  const auto tunnels = context_.tunnels().tunnels_to(peer);
  const size_t lane = tunnels.empty() ? (peer.hash() >> 32) % context_.fabric.inboxes.lanes()
                                      : tunnels.front()->inbound_lane;
  if (lane == context_.lane) return reassembler_.add(fragment, context_.now);
  context_.handoff.cipher.pass(fragment, lane);
  return nullptr;
}

rte_mbuf* Endpoint::take_udp(rte_mbuf* packet, ConstBytes datagram) {
  using enum esp::UdpContent;
  const esp::UdpContent content = esp::content_of(datagram);
  if (content == kEsp) return packet;
  if (content == kKeepalive) {
    context_.stats.deliver_locally(packet, Side::kCipher);
  } else if (content == kIke) {
    responder_.take_own(packet, Origin::kCipherLink);
  } else {
    context_.stats.drop(packet, Side::kCipher, Drop::kMalformed);
  }
  return nullptr;
}

}  // namespace warpseal
