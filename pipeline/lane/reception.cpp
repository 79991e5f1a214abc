#include "pipeline/lane/reception.h"

#include "pipeline/io/vlan.h"
#include "pipeline/net/ndp.h"

namespace warpseal {

template <Side kSide>
rte_mbuf* Reception<kSide>::drop(rte_mbuf* packet, Drop reason) {
  context_.stats.drop(packet, kSide, reason);
  return nullptr;
}

template <Side kSide>
rte_mbuf* Reception<kSide>::make_workable(rte_mbuf* packet) {
  const PacketPool& pool = context_.fabric.pool;
  if (packet->pkt_len < ethernet::kHeaderBytes) return drop(packet, Drop::kMalformed);
  if (pool.is_workable(packet)) return packet;
  if (packet->pkt_len > PacketPool::kLargeFrameRoom) return drop(packet, Drop::kTooBig);
  rte_mbuf* copy = pool.copy(packet);
  if (copy == nullptr) return drop(packet, Drop::kNoBuffer);
  rte_pktmbuf_free(packet);
  return copy;
}

template <Side kSide>
rte_mbuf* Reception<kSide>::restore(rte_mbuf* packet) {
  packet = make_workable(packet);
  if (packet != nullptr) restore_tags(packet);
  return packet;
}

template <Side kSide>
rte_mbuf* Reception<kSide>::inspect(rte_mbuf* packet, bool from_port) {
  packet = make_workable(packet);
  if (packet == nullptr) return nullptr;
  strip_tags(packet);
  const auto link = interface_->link_of(vlan_of(packet));
  if (!link) return drop(packet, Drop::kUnknownVlan);
  const Discovery::Arrival arrival{kSide, *link, from_port};

  const Bytes frame = frame_of(packet);
  const uint16_t type = ethernet::type(frame);
  if (type == ethernet::kTypeArp) {
    discovery_.take_arp(packet, arrival);
    return nullptr;
  }
  const bool is_ipv6 = type == ethernet::kTypeIpv6 && interface_->has_ipv6();
  const bool to_our_mac = ethernet::is_addressed_to(frame, mac_);
  const bool to_our_group = is_ipv6 ? ndp::is_for_group(frame)
                                    : type == ethernet::kTypeIpv4 && (frame[0] & 1) != 0 &&
                                          context_.fabric.hosts[kSide] != nullptr;
  if (!to_our_mac && !to_our_group) return drop(packet, Drop::kNotForUs);
  if (type != ethernet::kTypeIpv4 && !is_ipv6) return drop(packet, Drop::kUnsupportedProtocol);
  const auto ip = IpPacket::parse(frame.subspan(ethernet::kHeaderBytes), is_ipv6);
  if (!ip) return drop(packet, Drop::kMalformed);
  set_ip(packet, ip->bytes());

  if (to_our_mac && !interface_->owns(ip->destination())) return packet;
  if (ndp::Message::is_in(*ip)) {
    discovery_.take_ndp(packet, arrival);
    return nullptr;
  }
  if (to_our_mac) return inspect_own(packet);
  const bool is_for_host =
      group_mac_of(ip->destination()) && responder_.offer_to_host(packet, link_on(kSide));
  return is_for_host ? nullptr : drop(packet, Drop::kNotForUs);
}

template <Side kSide>
rte_mbuf* Reception<kSide>::inspect_own(rte_mbuf* packet) {
  if (const auto objection = ip_of(packet).find_objection()) {
    if (!objection->wants_report) return drop(packet, Drop::kMalformed);
    responder_.refuse(packet, link_on(kSide), Drop::kMalformed,
                      icmp::parameter_problem(*objection));
    return nullptr;
  }
  if (kSide == Side::kCipher) return packet;
  responder_.take_own(packet, link_on(kSide));
  return nullptr;
}

template class Reception<Side::kPlain>;
template class Reception<Side::kCipher>;

}  // namespace warpseal
