#include "pipeline/lane/path_keeper.h"

#include "pipeline/ipsec/tunnel_mode.h"

namespace warpseal {
namespace {

constexpr size_t kTunnelsPerTick = 64;
constexpr size_t kMaxGuesses = 16;

size_t length_of_quoted(const IpPacket& quoted) {
  const Bytes header = quoted.bytes();
  return quoted.is_ipv6() ? kIpv6HeaderBytes + load_be16(&header[4]) : load_be16(&header[2]);
}

}  // namespace

bool PathKeeper::take_report(rte_mbuf* packet, const icmp::TooBig& report) {
  OutboundSa* sa = sender_of(report.offender);
  if (sa == nullptr || report.mtu >= length_of_quoted(report.offender)) return false;
  if (sa->sending.lane != context_.lane) {
    context_.handoff.cipher.pass(packet, sa->sending.lane);
    return true;
  }
  // An IP ID is easy to guess, so without an SPI a report can do little harm.
  const NextLayer quoted = report.offender.next_layer();
  const bool lacks_spi = quoted.protocol == protocol::kUdp &&
                         quoted.bytes.size() < udp::kHeaderBytes + kEspHeaderBytes;
  sa->path.lower_mtu(std::max<uint32_t>(report.mtu, lacks_spi ? limits::kMinIpv6Mtu : 0),
                     sa->header().mtu, report.offender.is_ipv6(), context_.now);
  sa->follow_path(context_.released);
  context_.stats.deliver_locally(packet, Side::kCipher);
  return true;
}

// Anyone can send ICMP, so it has to quote what only a router on the way has seen (RFC 5927).
OutboundSa* PathKeeper::sender_of(const IpPacket& quoted) const {
  const NextLayer next = quoted.next_layer();
  const bool in_udp = next.starts(protocol::kUdp, udp::kHeaderBytes);
  if (!in_udp && !next.starts(protocol::kEsp, kEspHeaderBytes)) return nullptr;
  const auto could_have_sent = [&](const OutboundSa& sa, auto number) {
    const TunnelHeader& way = sa.header();
    return way.local == quoted.source() && way.encapsulation.in_udp == in_udp &&
           sa.path.is_recent(number, sa.sequence.last());
  };

  const Bytes esp = next.bytes.subspan(in_udp ? udp::kHeaderBytes : 0);
  if (esp.size() >= kEspHeaderBytes) {
    OutboundSa* sa =
        context_.fabric.shared.sas.outbound.find({quoted.destination(), esp::spi_of(esp)});
    return sa != nullptr && could_have_sent(*sa, esp::sequence_of(esp)) ? sa : nullptr;
  }
  // RFC 792 lets the quote end with the UDP header. The IP ID rises with the sequence number.
  if (quoted.is_ipv6()) return nullptr;
  size_t guesses = 0;
  const auto tunnels = context_.tunnels().tunnels_to(quoted.destination());
  for (const Tunnel* tunnel : tunnels.first(std::min(tunnels.size(), kMaxGuesses))) {
    for (OutboundSa* sa : tunnel->child_sas().senders()) {
      if (++guesses > kMaxGuesses) return nullptr;
      if (could_have_sent(*sa, static_cast<uint16_t>(quoted.ipv4().id() - sa->sending.first_id)) &&
          udp::source_port(next.bytes) == sa->header().encapsulation.local_port &&
          udp::destination_port(next.bytes) == sa->remote_port.value()) {
        return sa;
      }
    }
  }
  return nullptr;
}

void PathKeeper::tick() {
  const TunnelTable& tunnels = context_.tunnels();
  if (next_ >= tunnels.size() && context_.now >= next_round_) next_ = 0;
  if (next_ == 0) next_round_ = context_.now + limits::kPathVisitInterval;
  for (const size_t end = std::min(next_ + kTunnelsPerTick, tunnels.size()); next_ < end; ++next_) {
    for (OutboundSa* sa : tunnels[next_].child_sas().senders()) {
      if (sa->spec.lane == context_.lane) visit(*sa);
    }
  }
}

void PathKeeper::visit(OutboundSa& sa) {
  const Instant now = context_.now;
  sa.path.visit(sa.sequence.last(), now);
  sa.follow_path(context_.released);

  const TunnelHeader& way = sa.header();
  const Encapsulation& how = way.encapsulation;
  if (!how.in_udp || how.keepalive == Duration::zero()) return;
  if (now - sa.path.sent_at() < how.keepalive) return;
  rte_mbuf* packet = context_.fabric.pool.allocate_ip(esp::keepalive_length(way));
  if (packet == nullptr) return;
  esp::write_keepalive(sa, way, ip_of(packet).bytes());
  sa.path.note_keepalive(now);
  context_.stats.sides.cipher.generated.add();
  context_.egress.cipher.send(packet, sa.path_mtu(way), 0, now);
}

}  // namespace warpseal
