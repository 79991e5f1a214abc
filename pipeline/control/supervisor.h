#pragma once

#include <mutex>

#include "pipeline/control/negotiated_sas.h"
#include "pipeline/control/static_sas.h"
#include "pipeline/control/tunnel_reports.h"

namespace warpseal {

struct SupervisorSettings {
  std::filesystem::path state_folder;
  size_t key_slots;
  size_t lanes;
  size_t key_workers;
};

// Owns the life of the SAs. One thread makes the changes, and any but a lane may ask for reports.
class Supervisor {
 public:
  // Ticks need be no closer than this, however often its bell rings.
  static constexpr std::chrono::milliseconds kTickInterval{5};

  Supervisor(Engine& engine, const SupervisorSettings& settings, WallClock& clock);
  ~Supervisor() { keyring_.stop(); }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  // Gives these tunnels their SAs; the caller then shows them to the lanes, and publishes. If it
  // throws, nothing has changed. The first static keys take at least half a second.
  void configure(std::shared_ptr<TunnelTable> tunnels, std::span<const StaticSa> sas, Instant now);

  // Before configure(), so that it need not wait for the disk. See Reservations.
  void reserve_ahead(const TunnelTable& tunnels, std::span<const StaticSa> sas);
  bool is_saving_ahead();

  // Returns use(NegotiatedSas&).
  template <class Use>
  auto negotiate(const Use& use) {
    const std::lock_guard lock(mutex_);
    return use(negotiated_);
  }

  // Returns what has happened since the last call. Throws if a key worker has failed. Call it when
  // the bell rings, after each change, and otherwise by next_tick().
  std::vector<Event> tick(Instant now);
  Instant next_tick(Instant now);
  Doorbell& bell() const { return *shared_.bell; }
  // Since the last call. Call it with each tick.
  std::vector<InboundChange> take_inbound_changes() {
    const std::lock_guard lock(mutex_);
    return sad_.take_inbound_changes();
  }
  // A part of tick(): ends what no lane uses any more.
  void reclaim(Instant now);
  // Once no batch is in flight and no lane will run again: saves exact counters, wipes the keys.
  void finish();

  SharedState& shared() { return shared_; }
  const KeyCounters& key_counters() const { return keyring_.counters(); }
  // The lock is held for one page at a time, so that the supervisor goes on meanwhile.
  std::vector<TunnelReport> report_tunnels();
  struct Page {
    std::vector<TunnelReport> tunnels;
    size_t total;
    uint64_t configuration;  // pages of one belong together
  };
  Page report_page(size_t first, size_t count);
  // Why the state folder is falling behind, if it is.
  std::optional<std::string> state_trouble() { return static_.reservations().trouble(); }
  // Its name, or none.
  std::string tunnel_of(const Sa& sa);
  ByDirection<uint64_t> bytes_carried();
  size_t free_key_slots();

 private:
  void collect_activity(Instant now);

  std::mutex mutex_;
  SharedState shared_;
  Keyring keyring_;
  SadWriter sad_{shared_};
  StaticSas static_;
  NegotiatedSas negotiated_{sad_, keyring_};
  uint64_t configurations_ = 0;
  Instant next_sweep_;
  Instant next_examination_;
};

}  // namespace warpseal
