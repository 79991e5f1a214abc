#include "pipeline/lane/responder.h"

#include "pipeline/net/arp.h"

namespace warpseal {

void Responder::take_arp(rte_mbuf* packet, Side side, bool from_port) {
  Ledger& ledger = context_.ledger;
  const auto arp = Arp::parse(frame_of(packet));
  if (!arp || !is_unicast(arp->sender_mac)) return ledger.drop(packet, side, Drop::kMalformed);
  ledger.sides[side].delivered_locally.add();

  const Interface& interface = context_.interface(side);
  const bool to_us = interface.owns(arp->target);
  context_.egress[side].neighbours().learn(arp->sender, arp->sender_mac, to_us, context_.now);
  if (from_port) share_with_other_lanes(packet, side);
  if (!from_port || !to_us || arp->operation != Arp::kRequest) return rte_pktmbuf_free(packet);

  set_frame(packet, {frame_of(packet).data(), Arp::kFrameBytes});
  Arp{Arp::kReply, interface.port.mac(), arp->target, arp->sender_mac, arp->sender}.write(
      frame_of(packet), arp->sender_mac);
  ledger.sides[side].generated.add();
  context_.egress[side].transmitter().send(packet);
}

void Responder::share_with_other_lanes(const rte_mbuf* packet, Side side) {
  for (size_t lane = 0; lane < context_.fabric.inboxes.lanes(); ++lane) {
    rte_mbuf* copy = lane == context_.lane ? nullptr : context_.fabric.pool.copy(packet);
    if (copy == nullptr) continue;
    context_.ledger.sides[side].generated.add();
    context_.handover[side].pass(copy, lane);
  }
}

void Responder::take_own(rte_mbuf* packet, Path path) {
  const Side side = arrival_side(path);
  const Ipv4Packet ip = ip_of(packet);
  if (!icmp::is_echo_request(ip)) {
    return context_.ledger.drop(packet, side, Drop::kUnsupportedProtocol);
  }
  context_.ledger.sides[side].delivered_locally.add();
  set_ip(packet, ip.bytes().first(icmp::turn_into_echo_reply(ip)));
  send_back(packet, path, ethernet::source(frame_of(packet)));
}

void Responder::refuse(rte_mbuf* packet, Path path, Drop reason, icmp::Error error) {
  const Interface& plain = context_.interface(Side::kPlain);
  const Ipv4Packet ip = ip_of(packet);
  if (icmp::may_send_error_about(ip) && !plain.owns(ip.source()) && take_error_token()) {
    const size_t frame_bytes = ethernet::kHeaderBytes + icmp::error_length(ip);
    if (rte_mbuf* answer = context_.fabric.pool.allocate(frame_bytes)) {
      // Through a tunnel, the address next to the destination is the one that its selectors cover.
      const Ipv4 source =
          plain.source_towards(path == Path::kTunnel ? ip.destination() : ip.source());
      icmp::write_error(ip_of(answer).bytes(), error, source, ip);
      send_back(answer, path, ethernet::source(frame_of(packet)));
    }
  }
  context_.ledger.drop(packet, arrival_side(path), reason);
}

void Responder::refuse_too_big(rte_mbuf* packet, Path path, uint16_t mtu) {
  if (ip_of(packet).dont_fragment()) {
    return refuse(packet, path, Drop::kTooBig, icmp::fragmentation_needed(mtu));
  }
  context_.ledger.drop(packet, arrival_side(path), Drop::kTooBig);
}

bool Responder::take_error_token() {
  constexpr Duration kCost = Duration(std::chrono::seconds(1)) / limits::kIcmpErrorsPerSecond;
  const Instant paid = std::max(errors_paid_until_, context_.now) + kCost;
  if (paid > context_.now + kCost * limits::kIcmpErrorBurst) return false;
  errors_paid_until_ = paid;
  return true;
}

void Responder::send_back(rte_mbuf* answer, Path path, const Mac& sender) {
  const Side side = path == Path::kCipherLink ? Side::kCipher : Side::kPlain;
  const Mac& own = context_.interface(side).port.mac();
  const bool tunnelled = path == Path::kTunnel;
  ethernet::write_header(frame_of(answer), tunnelled ? own : sender, own, ethernet::kTypeIpv4);
  context_.ledger.sides[side].generated.add();
  if (tunnelled) {
    context_.handover[side].pass(answer, context_.lane);
  } else {
    context_.egress[side].transmitter().send(answer);
  }
}

}  // namespace warpseal
