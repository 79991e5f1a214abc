#include "pipeline/control/tunnel_reports.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "common/text.h"

namespace warpseal {
namespace {

const OutboundSa* sender_of(const SadWriter::TunnelRecord& record) {
  const auto senders = record.child_sas->senders();
  return senders.empty() ? nullptr : senders.front();
}

std::string_view why_down(const OutboundSa* sender) {
  return sender == nullptr                 ? "it has no outbound SA"
         : sender->sequence.is_exhausted() ? "its sequence numbers are used up"
                                           : "no more sequence numbers could be reserved on disk";
}

}  // namespace

TunnelReport report_on(const SadWriter::TunnelRecord& record, const EsnCheck& esn_check,
                       Instant now) {
  const TunnelSpec& tunnel = record.tunnel->spec;
  const auto since = [&](Instant then) { return std::max(now - then, Duration::zero()); };
  TunnelReport report{.name = tunnel.name,
                      .is_negotiated = tunnel.is_negotiated,
                      .remote = tunnel.remote,
                      .suite = tunnel.suite,
                      .may_have_epochs = tunnel.epoch_slots != 0,
                      .lanes = record.lanes,
                      .traffic = record.traffic,
                      .drops = {record.drops->outbound, record.drops->inbound},
                      .received_at = record.liveness.received_at()};
  if (const auto received = record.liveness.last_received())
    report.since_received = since(*received);
  const OutboundSa* const sender = sender_of(record);
  for (const SadWriter::Entry* entry : record.sas) {
    if (&entry->keyed->sa() == sender) report.sa_age = since(entry->added);
    if (tunnel.is_negotiated || entry->keyed->direction() != Direction::kInbound) continue;
    report.trouble = std::max(report.trouble, esn_check.trouble_of(entry->keyed->inbound()));
  }
  if (report.trouble == Trouble::kNone && record.liveness.is_unanswered(now)) {
    report.trouble = Trouble::kNoAnswer;
  }
  if (tunnel.is_negotiated || tunnel.encapsulation.in_udp) report.remote_port = 0;
  if (sender == nullptr) return report;
  const OutboundSa& sa = *sender;
  const TunnelHeader& header = sa.header();
  report.is_up = sa.sequence.can_take();
  report.remote = header.remote;
  report.suite = sa.spec.suite;
  report.sequence_used =
      static_cast<double>(sa.sequence.last()) / static_cast<double>(sa.sequence.max());
  report.inner_mtu = sa.inner_mtu();
  report.path_mtu = sa.path_mtu();
  if (header.encapsulation.in_udp) report.remote_port = sa.remote_port.load();
  return report;
}

void log_changes(SadWriter::TunnelRecord& record, Instant now) {
  const OutboundSa* const sender = sender_of(record);
  const bool is_up = sender != nullptr && sender->sequence.can_take();
  // A tunnel with static keys starts up, which the start or the reload has reported.
  const bool was_up = record.logged_up.value_or(!record.tunnel->spec.is_negotiated);
  record.logged_up = is_up;
  if (is_up && !was_up) {
    spdlog::info("tunnel \"{}\" is up: {} to {}", printable(record.name), sender->spec.suite->name,
                 to_string(sender->header().remote));
  } else if (was_up && !is_up) {
    spdlog::warn("tunnel \"{}\" is down: {}", printable(record.name), why_down(sender));
  }

  if (!record.logged_unanswered && record.liveness.is_unanswered(now)) {
    record.logged_unanswered = now;
    spdlog::warn("tunnel \"{}\" is sending, but nothing comes back; see warpseal status",
                 printable(record.name));
  } else if (record.logged_unanswered &&
             record.liveness.last_received() >= record.logged_unanswered) {
    record.logged_unanswered.reset();
    spdlog::info("tunnel \"{}\" is receiving again", printable(record.name));
  }
}

}  // namespace warpseal
