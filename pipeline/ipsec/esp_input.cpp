#include "pipeline/ipsec/esp_input.h"

#include "pipeline/ipsec/tunnel.h"

namespace warpseal::esp {

Verdict refuse_undone(InboundSa& sa, const Job& job, JobStatus status) {
  if (status == JobStatus::kAuthFailed) return Drop::kAuthFailed;
  if (status != JobStatus::kBadPadding) return Drop::kEngineFailure;
  if (!sa.window.accept(job.sequence)) return Drop::kReplay;
  sa.note_activity();
  return Drop::kBadPadding;
}

void note_input_activity(InboundSa& sa) {
  sa.note_activity();
}

bool renew_input_limit(InboundSa& sa, size_t bytes) {
  const Volume next = sa.used().with_packet(bytes);
  const auto limit = sa.check_lifetime(next);
  if (sa.byte_limit.exchange(limit ? next.bytes_until(*limit) : 0) == 0) sa.note_activity();
  return limit.has_value();
}

// Only the newest authentic packet counts, so that neither a forgery nor a replay can redirect the
// tunnel (RFC 7296 section 2.23). A key manager has its own messages to move as well.
void update_nat_mapping(InboundSa& sa, const Job& job, JobResult result, uint8_t* outer_header,
                        Instant now) {
  if (!is_authentic(result) || job.sequence <= sa.window.highest()) return;
  const uint16_t port = udp_source_port(sa.framing, job);
  const auto source = [&] { return IpPacket({outer_header, kIpv6HeaderBytes}).source(); };
  const auto may_move = [&] {
    return port != 0 && sa.header().encapsulation.in_udp && sa.tunnel().spec.accepts_peer(source());
  };
  if (const Tunnel& tunnel = sa.tunnel(); !tunnel.spec.is_negotiated) {
    OutboundSa* sender = tunnel.child_sas().whole();
    if (sender != nullptr && sender->remote_port != port && may_move()) sender->remote_port = port;
    return;
  }
  const TunnelHeader& header = sa.header();
  if (usually(port == header.encapsulation.remote_port && source() == header.remote)) return;
  if (header.encapsulation.remote_port == 0) return;  // per-CPU SAs may come from any port
  if (now >= sa.next_mapping_event && may_move() &&
      sa.events->post(MappingEvent{&sa, source(), port})) {
    sa.next_mapping_event = now + limits::kSaEventInterval;
  }
}

}  // namespace warpseal::esp
