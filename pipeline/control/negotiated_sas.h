#pragma once

#include <set>
#include <utility>

#include "pipeline/control/negotiation.h"

namespace warpseal {

// The SAs and policies that a key manager installs, and their expiry. When a method returns, the
// lanes can use what it has added; when it throws Refusal, no SA has changed.
class NegotiatedSas {
 public:
  NegotiatedSas(SadWriter& sad, Keyring& keyring) : sad_(sad), keyring_(keyring) {}

  // For an inbound SA. Nobody else gets it for limits::kSpiReservation, or until it is removed.
  Spi allocate_spi(Instant now);
  std::string find_tunnel(const TunnelQuery& query, Instant now);

  // An outbound SA takes over from the earlier ones of its group.
  void add(const SaRequest& request, Owner owner, Instant now);
  void update(const SaId& id, const OuterEnds& ends);
  SaReport query(const SaId& id, Instant now);
  std::vector<SaReport> list(const std::string& tunnel, Instant now);
  // An inbound SA may linger.
  void remove(const SaId& id, Duration linger, Instant now);

  // Adding one twice is adding it once.
  void add_policy(const std::string& tunnel, const GroupPolicy& policy, Owner owner);
  void remove_policy(const std::string& tunnel, const GroupPolicy& policy);
  std::vector<GroupPolicy> policies(const std::string& tunnel) const;

  // Returns how many SAs it has removed.
  size_t remove_owned(Owner owner);

  void note_key_managers(KeyManagers managers) { key_managers_ = managers; }
  void note_failure(const FailureReport& report);
  // A key manager is about to read the connections, and will say again which it cannot use.
  void forget_bad_settings();
  // Why that tunnel would be down.
  std::optional<IkeFailure> failure_of(const SadWriter::TunnelRecord& tunnel) const;
  // Asks for those that are down and should not wait for traffic.
  void acquire_kept_up();

  // The rest is for the supervisor. When the database has switched from these accounts:
  void follow_tunnels(const SadWriter::TunnelRecords& before, Instant now);
  void handle_event(const SaEvent& event, Instant now);
  void expire(Instant now);
  std::vector<Event> take_events() { return std::exchange(events_, {}); }
  void forget_all();

 private:
  using TunnelRecord = SadWriter::TunnelRecord;

  struct Record {
    SadWriter::Entry* entry;
    Owner owner;
    Instant added;
    LifetimeState reported = LifetimeState::kValid;
    Instant lingers_until = Instant::max();
    Instant due = Instant::max();
  };
  using Records = std::map<SaId, Record>;

  void install(const SaRequest& request, Owner owner, Instant now);
  std::shared_ptr<TunnelRecord> record_of(const std::string& tunnel) const;
  Records::iterator find(const SaId& id);
  Records::iterator find(const Sa& sa);
  void check_is_free(const SaId& id) const;
  SaReport report(const Record& record, Instant now);
  void schedule(Records::iterator record);
  void report_expiry(Records::iterator record, LifetimeState state, Instant now);
  void erase(Records::iterator record);
  void erase_and_publish(Records::iterator record);

  SadWriter& sad_;
  Keyring& keyring_;
  Records records_;
  std::set<std::pair<Instant, SaId>> deadlines_;
  std::map<Spi, Instant> reserved_spis_;
  Instant next_spi_sweep_;
  size_t policies_ = 0;
  std::vector<Event> events_;
  KeyManagers key_managers_;
  size_t next_kept_up_ = 0;
};

}  // namespace warpseal
