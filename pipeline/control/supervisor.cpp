#include "pipeline/control/supervisor.h"

namespace warpseal {
namespace {

// How closely an SA's last use is known.
constexpr std::chrono::seconds kCountInterval{1};
// Anyone can forge suspects.
constexpr std::chrono::milliseconds kExaminationInterval{100};

TunnelReport report_on(const SadWriter::TunnelRecord& tunnel_record, const EsnCheck& esn_check) {
  const TunnelSpec& tunnel = tunnel_record.tunnel->spec;
  TunnelReport report{.name = tunnel.name,
                      .is_negotiated = tunnel.is_negotiated,
                      .remote = tunnel.remote,
                      .suite = tunnel.suite,
                      .may_have_epochs = tunnel.epoch_slots != 0,
                      .lanes = tunnel_record.lanes,
                      .traffic = tunnel_record.traffic};
  for (const SadWriter::Entry* entry : tunnel_record.sas) {
    if (tunnel.is_negotiated || entry->keyed->direction() != Direction::kInbound) continue;
    report.trouble = std::max(report.trouble, esn_check.trouble_of(entry->keyed->inbound()));
  }
  if (tunnel.is_negotiated || tunnel.encapsulation.in_udp) report.remote_port = 0;
  if (tunnel_record.child_sas->senders().empty()) return report;
  const OutboundSa& sa = *tunnel_record.child_sas->senders().front();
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

}  // namespace

Supervisor::Supervisor(Engine& engine, const SupervisorSettings& settings, WallClock& clock)
    : shared_(settings.key_slots, settings.lanes),
      keyring_(engine, settings.key_slots, settings.lanes, settings.key_workers),
      static_(sad_, keyring_, settings.state_folder, clock) {}

void Supervisor::configure(std::shared_ptr<TunnelTable> tunnels, std::span<const StaticSa> sas,
                           Instant now) {
  const std::lock_guard lock(mutex_);
  const SadWriter::TunnelRecords before = sad_.records();
  SadWriter::TunnelRecords records = sad_.records_for(*tunnels);
  StaticSas::Plan plan = static_.prepare(*tunnels, records, sas);

  sad_.switch_to(std::move(tunnels), std::move(records));
  negotiated_.follow_tunnels(before, now);
  static_.carry_out(std::move(plan), now);
  for (const auto& tunnel_record : sad_.records()) sad_.refresh(*tunnel_record);
}

void Supervisor::reclaim(Instant now) {
  const std::lock_guard lock(mutex_);
  // First, so that every event about what may now end has been read before it does.
  const uint64_t released = shared_.rcu.released_by_all();
  for (EventQueue& events : shared_.events) {
    events.drain([&](const SaEvent& event) { negotiated_.handle_event(event, now); });
  }
  sad_.reclaim(released, now, [&](const KeyedSa& sa) { static_.reservations().release(sa); });
  shared_.rcu.reclaim(released);
}

std::vector<Event> Supervisor::tick(Instant now) {
  reclaim(now);
  const std::lock_guard lock(mutex_);
  keyring_.check();
  negotiated_.expire(now);
  static_.reservations().tick(now);
  if (now >= next_count_) {
    next_count_ = now + kCountInterval;
    sad_.count(now);
  }
  if (now >= next_examination_) {
    next_examination_ = now + kExaminationInterval;
    for (BoundedQueue<EsnSample>& esn_samples : shared_.esn_samples) {
      esn_samples.drain([this](const EsnSample& sample) { static_.esn_check().examine(sample); });
    }
  }
  return negotiated_.take_events();
}

void Supervisor::finish() {
  const std::lock_guard lock(mutex_);
  keyring_.stop();
  negotiated_.forget_all();
  static_.esn_check().forget_all();
  static_.reservations().finish();
  sad_.wipe();
}

std::vector<TunnelReport> Supervisor::report_tunnels() {
  const std::lock_guard lock(mutex_);
  sad_.count(Clock::now());
  std::vector<TunnelReport> reports;
  for (const auto& tunnel_record : sad_.records()) {
    reports.push_back(report_on(*tunnel_record, static_.esn_check()));
  }
  return reports;
}

std::string Supervisor::tunnel_of(const Sa& sa) {
  const std::lock_guard lock(mutex_);
  const SadWriter::TunnelRecord* tunnel_record = sad_.record_of(sa);
  return tunnel_record == nullptr ? "" : tunnel_record->name;
}

ByDirection<uint64_t> Supervisor::bytes_carried() {
  const std::lock_guard lock(mutex_);
  sad_.count(Clock::now());
  return sad_.bytes_carried();
}

size_t Supervisor::free_key_slots() {
  const std::lock_guard lock(mutex_);
  return keyring_.free_slots();
}

}  // namespace warpseal
