#include "tools/cli/pcap/encryptor.h"

#include "pipeline/ipsec/numbering.h"
#include "pipeline/ipsec/tunnel_mode.h"

namespace warpseal::cli {
namespace {

// The daemon's counter IVs stay below 2^63. These start at random in the quarter above, so they
// neither meet those nor wrap.
uint64_t first_iv() {
  return uint64_t{1} << 63 | random_number() >> 2;
}

}  // namespace

Encryptor::Encryptor(Framing framing, Tunnels& tunnels, JobQueue& jobs, FrameCounts& counts)
    : framing_(framing), tunnels_(tunnels), jobs_(jobs), counts_(counts) {
  for (OutboundSa* sa : tunnels.senders()) {
    if (sa == nullptr) continue;
    SequenceCounter& sequence = sa->sequence;
    sequence.resume_after(0, first_iv());
    sequence.grant_up_to(sequence.most());
  }
  jobs.finish_with([this](JobQueue::Envelope& envelope, const Ticket& ticket, const Job& job,
                          JobResult) { write(envelope, ticket, job); });
}

void Encryptor::take(const Frame& frame) {
  ++counts_.read;
  if (!tunnels_.index()[0].spec.encapsulation.is_layer2) {
    const auto found = find_ip(frame);
    if (const Skip* reason = std::get_if<Skip>(&found)) return counts_.skip(*reason);
    return take_ip(frame, std::get<IpInFrame>(found));
  }
  if (frame.framing != Framing::kEthernet) return counts_.skip(Skip::kUnknownLink);
  if (frame.is_cut_short) return counts_.skip(Skip::kCutShort);
  if (frame.bytes.size() < ethernet::kHeaderBytes) return counts_.skip(Skip::kMalformed);
  if (frame.bytes.size() > limits::kMaxFrameBytes) return counts_.skip(Skip::kTooBig);
  rte_mbuf* packet = jobs_.load(frame.bytes);
  // The gateways' own MAC addresses are not known here.
  seal(packet, etherip::wrap(ip_of(packet).bytes()), *tunnels_.senders()[0],
       {frame.time, std::vector<uint8_t>(ethernet::kHeaderBytes)});
}

void Encryptor::take_ip(const Frame& frame, const IpInFrame& found) {
  if (found.ip.size() > limits::kMaxMtu) return counts_.skip(Skip::kTooBig);
  rte_mbuf* packet = jobs_.load(found.ip);
  const Decision decision =
      tunnels_.classifier().decide(ip_of(packet), Side::kPlain, Instant(frame.time));
  if (OutboundSa* sa = sender_for(decision, ip_of(packet), Instant(frame.time))) {
    return seal(packet, ip_of(packet).bytes(), *sa,
                {frame.time, {found.link_header.begin(), found.link_header.end()}});
  }
  rte_pktmbuf_free(packet);
  if (decision.action == Action::kBypass) {
    ++counts_.bypassed;
    return jobs_.pass(frame);
  }
  if (decision.action == Action::kProtect) return counts_.skip(Skip::kNoKeys);
  counts_.skip(decision.is_listed()    ? Skip::kPolicy
               : decision.is_default() ? Skip::kNoTunnel
                                       : Skip::kStrayFragment);
}

// As in the daemon while no negotiated tunnel is up.
OutboundSa* Encryptor::sender_for(const Decision& decision, const IpPacket& ip, Instant now) {
  if (decision.action != Action::kProtect) return nullptr;
  return tunnels_.classifier().first_up(decision, ip, now, [&](const Tunnel& tunnel, const Flow&) {
    return tunnels_.senders()[tunnel.index];
  });
}

void Encryptor::seal(rte_mbuf* packet, Bytes payload, OutboundSa& sa, JobQueue::Envelope envelope) {
  if (!sa.sequence.can_take()) {
    rte_pktmbuf_free(packet);
    return counts_.skip(Skip::kSequenceExhausted);
  }
  if (const OutboundEpochs* epochs = sa.epochs) {
    jobs_.wait_until([epochs] { return epochs->is_ready(); });
  }
  const auto number = Numbering::take(sa, payload.size(), random_ivs_);
  set_ip(packet, esp::write_front(sa, sa.header(), payload, number.sequence, number.iv).bytes());
  jobs_.add(number.job_for(payload, esp::next_header_for(sa.header(), payload)), {packet, &sa},
            std::move(envelope));
}

void Encryptor::write(JobQueue::Envelope& envelope, const Ticket& ticket, const Job& job) {
  const auto& sa = static_cast<const OutboundSa&>(*ticket.sa);
  if (sa.epochs != nullptr) sa.epochs->release(job.key);
  const IpPacket outer = ip_of(ticket.packet);
  esp::finish_front(outer);
  set_ip_version(framing_, envelope.link_header, outer.is_ipv6());
  jobs_.write(envelope, outer.bytes());
  ++counts_.converted;
}

}  // namespace warpseal::cli
