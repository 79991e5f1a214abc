#pragma once

#include <utility>

#include "common/inlining.h"
#include "common/prefetch.h"
#include "pipeline/lane/discovery.h"
#include "pipeline/lane/responder.h"

namespace warpseal {

// The first look at one side's frames. It deals with all that concerns only the link.
template <Side kSide>
class Reception {
 public:
  Reception(LaneContext& context, Discovery& discovery, Responder& responder)
      : context_(context),
        discovery_(discovery),
        responder_(responder),
        interface_(&context.interface(kSide)),
        pool_(interface_->link_of({}) ? context.fabric.pool.get() : nullptr),
        mac_(interface_->port.mac()) {}

  void follow_tables() { interface_ = &context_.interface(kSide); }

  // Calls take_ordinary(packet, ip) for most valid IPv4 packets that are for a tunnel: on the
  // cipher side, ESP to one of our addresses. The other IP packets go to take_any(packet),
  // untagged, unless they are for the plain side's own addresses.
  template <class TakeOrdinary, class TakeAny>
  WARPSEAL_HOT void sort(Burst packets, bool from_port, const TakeOrdinary& take_ordinary,
                         const TakeAny& take_any) {
    Prefetcher lookahead = begin(packets);
    for (size_t i = 0; i < packets.size(); ++i) {
      rte_mbuf* packet = reach(packets, i, lookahead);
      if (is_ordinary(packet)) [[likely]] {
        take_ordinary(packet, usual_ip_of(packet));
      } else if (packet = inspect(packet, from_port); packet != nullptr) {
        take_any(packet);
      }
    }
  }

  // Calls take(packet) for every frame, as it was on the wire.
  template <class Take>
  void pass_all(Burst packets, const Take& take) {
    Prefetcher lookahead = begin(packets);
    for (size_t i = 0; i < packets.size(); ++i) {
      if (rte_mbuf* packet = restore(reach(packets, i, lookahead))) take(packet);
    }
  }

 private:
  // In packets. Another core or a device wrote each one last, so every line is a miss; asking this
  // far ahead hides the misses behind the work on earlier packets.
  static constexpr size_t kAhead = 16;

  WARPSEAL_HOT Prefetcher begin(Burst packets) {
    Prefetcher lookahead = std::exchange(context_.lookahead, {});
    lookahead.skip_to(packets.data() + packets.size() / 2);
    for (rte_mbuf* packet : packets.first(std::min(kAhead, packets.size()))) prefetch(packet);
    return lookahead;
  }
  WARPSEAL_HOT static rte_mbuf* reach(Burst packets, size_t place, Prefetcher& lookahead) {
    lookahead.advance(place);
    if (usually(place + kAhead < packets.size())) prefetch(packets[place + kAhead]);
    return packets[place];
  }

  WARPSEAL_HOT static void prefetch(rte_mbuf* packet) {
    const uint8_t* frame = PacketPool::usual_frame_of(packet);
    prefetch_to_write(packet);
    prefetch_to_write(frame);
    if (kSide == Side::kPlain) prefetch_to_write(frame - 1);  // for the outer headers
  }

  WARPSEAL_HOT static Ipv4Packet usual_ip_of(rte_mbuf* packet) {
    return Ipv4Packet({PacketPool::usual_frame_of(packet) + ethernet::kHeaderBytes,
                       packet->data_len - ethernet::kHeaderBytes});
  }

  // A quick test for most of the packets that inspect() would return untouched.
  WARPSEAL_HOT bool is_ordinary(rte_mbuf* packet) const {
    constexpr size_t kMinFrame = ethernet::kHeaderBytes + Ipv4Header::kBytes;
    const Bytes frame(PacketPool::usual_frame_of(packet), kMinFrame);
    const Ipv4Packet ip = usual_ip_of(packet);
    return usually(PacketPool::is_usual(packet, pool_)) && usually(packet->data_len >= kMinFrame) &&
           usually(ethernet::is_addressed_to(frame, mac_)) &&
           usually(ethernet::type(frame) == ethernet::kTypeIpv4) &&
           usually(ip.is_plainly_valid()) && usually(is_for_tunnel(ip));
  }

  WARPSEAL_HOT bool is_for_tunnel(const Ipv4Packet& ip) const {
    const bool to_us = interface_->owns(ip.destination());
    return kSide == Side::kPlain ? !to_us : to_us && ip.protocol() == protocol::kEsp;
  }

  // Each returns the packet or a workable copy of it, or null if it has dealt with it.
  [[gnu::noinline]] rte_mbuf* inspect(rte_mbuf* packet, bool from_port);
  rte_mbuf* inspect_own(rte_mbuf* packet);
  rte_mbuf* restore(rte_mbuf* packet);
  rte_mbuf* make_workable(rte_mbuf* packet);
  rte_mbuf* drop(rte_mbuf* packet, Drop reason);

  LaneContext& context_;
  Discovery& discovery_;
  Responder& responder_;
  const Interface* interface_;
  const rte_mempool* pool_;  // of ordinary packets; null if untagged ones have no place here
  Mac mac_;
};

}  // namespace warpseal
