#pragma once

#include <mutex>

#include "pipeline/control/negotiated_sas.h"
#include "pipeline/control/static_sas.h"

namespace warpseal {

struct SupervisorSettings {
  std::filesystem::path state_folder;
  size_t key_slots;
  size_t lanes;
  size_t key_workers;
};

// The numbers are 0 while the tunnel is down.
struct TunnelReport {
  std::string name;
  bool is_up = false;
  bool is_negotiated;
  std::optional<Address> remote;
  const Suite* suite;  // null if it is not known yet
  bool may_have_epochs;
  ByDirection<uint32_t> lanes;
  ByDirection<Traffic> traffic;
  Trouble trouble = Trouble::kNone;
  double sequence_used = 0;  // as a fraction
  uint16_t inner_mtu = 0;
  uint16_t path_mtu = 0;
  std::optional<uint16_t> remote_port = {};  // none if it can never be in UDP
};

// Owns the life of the SAs. One thread makes the changes, and any but a lane may ask for reports.
class Supervisor {
 public:
  static constexpr std::chrono::milliseconds kTickInterval{5};

  Supervisor(Engine& engine, const SupervisorSettings& settings, WallClock& clock);
  ~Supervisor() { keyring_.stop(); }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  // Gives these tunnels their SAs; the caller then shows them to the lanes, and publishes. If it
  // throws, nothing has changed. The first static keys take at least half a second.
  void configure(std::shared_ptr<TunnelTable> tunnels, std::span<const StaticSa> sas, Instant now);

  // Returns use(NegotiatedSas&).
  template <class Use>
  auto negotiate(const Use& use) {
    const std::lock_guard lock(mutex_);
    return use(negotiated_);
  }

  // Returns what has happened since the last call. Throws if a key worker has failed.
  std::vector<Event> tick(Instant now);
  // A part of tick(): ends what no lane uses any more.
  void reclaim(Instant now);
  // Once no batch is in flight and no lane will run again: saves exact counters, wipes the keys.
  void finish();

  SharedState& shared() { return shared_; }
  const KeyCounters& key_counters() const { return keyring_.counters(); }
  std::vector<TunnelReport> report_tunnels();
  // Its name, or none.
  std::string tunnel_of(const Sa& sa);
  ByDirection<uint64_t> bytes_carried();
  size_t free_key_slots();

 private:
  std::mutex mutex_;
  SharedState shared_;
  Keyring keyring_;
  SadWriter sad_{shared_};
  StaticSas static_;
  NegotiatedSas negotiated_{sad_, keyring_};
  Instant next_count_;
  Instant next_examination_;
};

}  // namespace warpseal
