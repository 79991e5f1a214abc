#include "pipeline/lane/path_monitor.h"

#include "pipeline/ipsec/esp_input.h"
#include "pipeline/ipsec/esp_output.h"

namespace warpseal {
namespace {

constexpr size_t kTunnelsPerTick = 64;
constexpr size_t kMaxGuesses = 16;

size_t length_of_quoted(const IpPacket& quoted) {
  const Bytes header = quoted.bytes();
  return quoted.is_ipv6() ? kIpv6HeaderBytes + load_be16(&header[4]) : load_be16(&header[2]);
}

}  // namespace

// Anyone can send ICMP, so it has to quote what only a router on the way has seen (RFC 5927).
OutboundSa* PathMonitor::find_sender(const icmp::TooBig& report, const Sad& sad,
                                     const TunnelTable& tunnels) {
  const IpPacket& quoted = report.offender;
  const NextLayer next = quoted.next_layer();
  const bool in_udp = next.starts(protocol::kUdp, udp::kHeaderBytes);
  if (!in_udp && !next.starts(protocol::kEsp, kEspHeaderBytes)) return nullptr;
  if (report.mtu >= length_of_quoted(quoted)) return nullptr;
  const auto could_have_sent = [&](const OutboundSa& sa, auto number) {
    const TunnelHeader& header = sa.header();
    return header.local == quoted.source() && header.encapsulation.in_udp == in_udp &&
           sa.path.is_recent(number, sa.sequence.last());
  };

  const Bytes esp = next.bytes.subspan(in_udp ? udp::kHeaderBytes : 0);
  if (esp.size() >= kEspHeaderBytes) {
    OutboundSa* sa = sad.outbound.find({quoted.destination(), esp::spi_of(esp)});
    return sa != nullptr && could_have_sent(*sa, esp::sequence_of(esp)) ? sa : nullptr;
  }
  // RFC 792 lets the quote end with the UDP header. The IP ID rises with the sequence number.
  if (quoted.is_ipv6()) return nullptr;
  size_t guesses = 0;
  const auto candidates = tunnels.tunnels_to(quoted.destination());
  for (const Tunnel* tunnel : candidates.first(std::min(candidates.size(), kMaxGuesses))) {
    for (OutboundSa* sa : tunnel->child_sas().senders()) {
      if (++guesses > kMaxGuesses) return nullptr;
      if (could_have_sent(*sa, static_cast<uint16_t>(quoted.ipv4().id() - sa->first_id)) &&
          udp::source_port(next.bytes) == sa->header().encapsulation.local_port &&
          udp::destination_port(next.bytes) == sa->remote_port) {
        return sa;
      }
    }
  }
  return nullptr;
}

void PathMonitor::lower_mtu(OutboundSa& sa, const icmp::TooBig& report, Instant now) {
  // An IP ID is easy to guess, so without an SPI a report can do little harm.
  const NextLayer quoted = report.offender.next_layer();
  const bool lacks_spi = quoted.protocol == protocol::kUdp &&
                         quoted.bytes.size() < udp::kHeaderBytes + kEspHeaderBytes;
  sa.path.lower_mtu(std::max<uint32_t>(report.mtu, lacks_spi ? limits::kMinIpv6Mtu : 0),
                    sa.header().mtu, report.offender.is_ipv6(), now);
  sa.update_template();
}

void PathMonitor::tick(const TunnelTable& tunnels, Instant now) {
  if (next_ >= tunnels.size() && now >= next_round_) next_ = 0;
  if (next_ == 0) next_round_ = now + limits::kPathVisitInterval;
  for (size_t visits = 0; visits < kTunnelsPerTick; ++visits, ++next_) {
    next_ = tunnels.next_busy(next_);
    if (next_ == tunnels.size()) return;
    const ChildSaMap& child_sas = tunnels[next_].child_sas();
    bool is_idle = true;
    for (OutboundSa* sa : child_sas.senders()) is_idle &= sa->spec.lane == lane_ && visit(*sa, now);
    if (is_idle) tunnels.mark_idle(next_, child_sas);
  }
}

bool PathMonitor::visit(OutboundSa& sa, Instant now) {
  sa.path.visit(sa.sequence.last(), now);
  sa.update_template();

  const Duration interval = sa.header().encapsulation.keepalive;
  if (!sa.outer.in_udp || interval == Duration::zero()) return sa.path.is_settled();
  if (now - sa.path.sent_at() >= interval) send_keepalive(sa, now);
  return false;
}

void PathMonitor::send_keepalive(OutboundSa& sa, Instant now) {
  rte_mbuf* packet = pool_.allocate_ip(esp::keepalive_length(sa));
  if (packet == nullptr) return;
  esp::write_keepalive(sa, ip_of(packet).bytes());
  sa.path.note_keepalive(now);
  const Vrf& vrf = output_.topology().vrf(VrfId::kCipher);
  const Interface* owner = vrf.owner_of(sa.header().local);
  stats_.count_generated((owner != nullptr ? owner : vrf.interfaces.front())->port, 1);
  output_.send_own(packet, VrfId::kCipher, now);
}

}  // namespace warpseal
