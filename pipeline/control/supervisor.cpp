#include "pipeline/control/supervisor.h"

namespace warpseal {
namespace {

// How closely an SA's last use is known.
constexpr std::chrono::seconds kSweepInterval{1};
// Anyone can forge suspects.
constexpr std::chrono::milliseconds kExaminationInterval{100};
// For lifetimes in seconds, and a key worker's failure.
constexpr std::chrono::milliseconds kMaxTickInterval{100};
constexpr size_t kTunnelsPerLock = 2000;

}  // namespace

Supervisor::Supervisor(Engine& engine, const SupervisorSettings& settings, WallClock& clock)
    : shared_(settings.key_slots, settings.lanes),
      keyring_(engine, settings.key_slots, settings.lanes, settings.key_workers),
      static_(sad_, keyring_, settings.state_folder, clock, shared_.bell) {}

void Supervisor::configure(std::shared_ptr<TunnelTable> tunnels, std::span<const StaticSa> sas,
                           Instant now) {
  const std::lock_guard lock(mutex_);
  const SadWriter::TunnelRecords before = sad_.records();
  SadWriter::TunnelRecords records = sad_.records_for(*tunnels);
  StaticSas::Plan plan = static_.prepare(*tunnels, records, sas);

  ++configurations_;
  sad_.switch_to(std::move(tunnels), std::move(records));
  negotiated_.follow_tunnels(before, now);
  static_.carry_out(std::move(plan), now);
  for (const auto& tunnel_record : sad_.records()) sad_.refresh(*tunnel_record);
}

void Supervisor::reserve_ahead(const TunnelTable& tunnels, std::span<const StaticSa> sas) {
  const std::lock_guard lock(mutex_);
  static_.reserve_ahead(tunnels, sas);
}

bool Supervisor::is_saving_ahead() {
  const std::lock_guard lock(mutex_);
  return static_.reservations().is_saving_ahead();
}

void Supervisor::collect_activity(Instant now) {
  sad_.collect_activity(now, [&](const SadWriter::Entry& entry) {
    static_.reservations().reserve_more(*entry.keyed, now);
  });
}

void Supervisor::reclaim(Instant now) {
  const std::lock_guard lock(mutex_);
  // First, so that every event about what may now end has been read before it does.
  const uint64_t released = shared_.rcu.released_by_all();
  for (EventQueue& events : shared_.events) {
    events.drain([&](const SaEvent& event) { negotiated_.handle_event(event, now); });
  }
  collect_activity(now);
  sad_.reclaim(released, now, [&](const KeyedSa& sa) { static_.reservations().release(sa); });
  shared_.rcu.reclaim(released);
}

std::vector<Event> Supervisor::tick(Instant now) {
  reclaim(now);
  const std::lock_guard lock(mutex_);
  keyring_.check();
  negotiated_.expire(now);
  SadWriter::TunnelRecords changed = sad_.take_refreshed();
  if (now >= next_sweep_) {
    next_sweep_ = now + kSweepInterval;
    negotiated_.acquire_kept_up();
    for (const SadWriter::Entry* entry : sad_.sweep(now)) {
      static_.reservations().checkpoint(*entry->keyed);
      changed.push_back(entry->tunnel_record);
    }
  }
  static_.reservations().tick();
  for (const auto& record : changed) {
    if (record->tunnel != nullptr) log_changes(*record, now);
  }
  if (now >= next_examination_) {
    next_examination_ = now + kExaminationInterval;
    for (BoundedQueue<EsnSample>& esn_samples : shared_.esn_samples) {
      esn_samples.drain([this](const EsnSample& sample) { static_.esn_check().examine(sample); });
    }
  }
  return negotiated_.take_events();
}

Instant Supervisor::next_tick(Instant now) {
  const std::lock_guard lock(mutex_);
  const bool waits_for_lanes = sad_.has_retired() || shared_.rcu.has_retired();
  return now + (waits_for_lanes ? kTickInterval : kMaxTickInterval);
}

void Supervisor::finish() {
  const std::lock_guard lock(mutex_);
  keyring_.stop();
  negotiated_.forget_all();
  static_.esn_check().forget_all();
  collect_activity(Clock::now());
  static_.reservations().finish();
  sad_.wipe();
}

Supervisor::Page Supervisor::report_page(size_t first, size_t count) {
  const std::lock_guard lock(mutex_);
  const Instant now = Clock::now();
  collect_activity(now);
  sad_.count_retired(now);
  const SadWriter::TunnelRecords& records = sad_.records();
  Page page{{}, records.size(), configurations_};
  for (size_t i = first; i < records.size() && i - first < count; ++i) {
    for (SadWriter::Entry* entry : records[i]->sas) sad_.count(*entry, now);
    TunnelReport& report =
        page.tunnels.emplace_back(report_on(*records[i], static_.esn_check(), now));
    if (!report.is_up) report.ike_failure = negotiated_.failure_of(*records[i]);
  }
  return page;
}

std::vector<TunnelReport> Supervisor::report_tunnels() {
  Page all = report_page(0, kTunnelsPerLock);
  while (all.tunnels.size() < all.total) {
    Page page = report_page(all.tunnels.size(), kTunnelsPerLock);
    if (page.configuration != all.configuration) return report_page(0, SIZE_MAX).tunnels;
    std::ranges::move(page.tunnels, std::back_inserter(all.tunnels));
  }
  return std::move(all.tunnels);
}

std::string Supervisor::tunnel_of(const Sa& sa) {
  const std::lock_guard lock(mutex_);
  const SadWriter::TunnelRecord* tunnel_record = sad_.record_of(sa);
  return tunnel_record == nullptr ? "" : tunnel_record->name;
}

ByDirection<uint64_t> Supervisor::bytes_carried() {
  const std::lock_guard lock(mutex_);
  collect_activity(Clock::now());
  sad_.count(Clock::now());
  return sad_.bytes_carried();
}

size_t Supervisor::free_key_slots() {
  const std::lock_guard lock(mutex_);
  return keyring_.free_slots();
}

}  // namespace warpseal
