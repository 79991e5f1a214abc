#pragma once

#include <map>
#include <string>
#include <utility>

#include "common/limits.h"
#include "pipeline/control/keyring.h"
#include "pipeline/control/state_store.h"
#include "pipeline/control/wall_clock.h"

namespace warpseal {

// Carries the counters of SAs with static keys across restarts, and reserves their sequence numbers
// and IVs on disk ahead of the lanes. One thread calls it, never a lane.
class Reservations {
 public:
  struct Newcomer {
    const KeyedSa* sa;
    std::string fingerprint;
    std::string tunnel;  // for the log
  };

  Reservations(const std::filesystem::path& state_folder, WallClock& clock,
               size_t max_keys = limits::kRememberedKeys);

  // When it returns, they are ready for the lanes; if it throws, none is enrolled. The first call
  // returns no sooner than half a second after construction.
  void enrol(std::span<const Newcomer> newcomers);
  // It gets no more numbers, since one with the same key may take over from where they end.
  void retire(const KeyedSa& sa);
  // Once no lane will use it again.
  void release(const KeyedSa& sa);

  void tick(Instant now);
  // Once no lane will run again: saves exact counters.
  void finish();

 private:
  struct Sender {
    OutboundSa* sa;
    uint64_t* saved;  // in state_
    uint64_t reserved;
    std::string tunnel;
    uint64_t step;  // how many numbers one reservation takes
    Instant reserved_at = Instant::min();
    bool reported_exhausted = false;
    bool is_retired = false;
  };
  struct Receiver {
    InboundSa* sa;
    uint64_t* saved;
    bool is_retired = false;

    bool note_progress() const {
      const uint64_t highest = sa->window.highest();
      return highest > *saved && std::exchange(*saved, highest) != highest;
    }
  };

  void check_none_is_leaving(std::span<const Newcomer> newcomers) const;
  void check_room_for(std::span<const Newcomer> newcomers) const;
  uint64_t wait_out_iv_floor();
  bool plan_reservation(Sender& sender, Instant now);
  void note_inbound_progress();
  void save_and_grant();
  void report_exhaustion();

  WallClock& clock_;
  size_t max_keys_;
  StateStore store_;
  State state_;
  std::optional<uint64_t> started_;  // until the first SAs are enrolled
  std::map<const KeyedSa*, Sender> senders_;
  std::map<const KeyedSa*, Receiver> receivers_;
  Instant next_checkpoint_;
  bool unsaved_ = false;   // the last save failed
  bool outdated_ = false;  // the next checkpoint has something to save
};

}  // namespace warpseal
