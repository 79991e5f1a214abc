#pragma once

#include <deque>
#include <unordered_map>
#include <utility>

#include "common/limits.h"
#include "pipeline/control/keyring.h"
#include "pipeline/control/state_writer.h"
#include "pipeline/control/wall_clock.h"

namespace warpseal {

// Carries the counters of SAs with static keys across restarts, and reserves their sequence numbers
// and IVs on disk ahead of the lanes. Its work follows the SAs that are in use, not all that exist.
// One thread calls it, never a lane.
class Reservations {
 public:
  struct Newcomer {
    const KeyedSa* sa;
    std::string fingerprint;
    std::string tunnel;  // for the log
  };
  struct OutboundKey {
    std::string fingerprint;
    bool esn;
  };

  // It rings when tick() has numbers to grant.
  Reservations(const std::filesystem::path& state_folder, WallClock& clock,
               std::shared_ptr<Doorbell> bell, size_t max_keys = limits::kRememberedKeys);

  // Starts to reserve for SAs that are about to be made. Once is_saving_ahead() has turned false,
  // enrol() need not wait for the disk.
  void reserve_ahead(std::span<const OutboundKey> keys);
  bool is_saving_ahead() const { return !writer_.has_ended(ahead_save_); }

  // When it returns, they are ready for the lanes; if it throws, none is enrolled. The first call
  // returns no sooner than half a second after construction.
  void enrol(std::span<const Newcomer> newcomers);
  // It gets no more numbers, since one with the same key may take over from where they end.
  void retire(const KeyedSa& sa);
  // Once no lane will use it again.
  void release(const KeyedSa& sa);

  // For an SA that a lane has reported as active.
  void reserve_more(const KeyedSa& sa, Instant now);
  // About once a second, for each SA that has been active.
  void checkpoint(const KeyedSa& sa);
  // Starts to save what those two have changed, and grants what has been saved.
  void tick();
  // The same, but it waits for the disk. Throws if the save fails.
  void flush();
  // Once no lane will run again: saves exact counters.
  void finish();

  std::optional<std::string> trouble() const { return writer_.trouble(); }

 private:
  using Entry = State::Counters::value_type;  // in state_

  struct Range {
    uint64_t after;  // the sequence number before its first
    uint64_t iv;     // which goes with that number
    uint64_t end;
  };
  struct Sender {
    OutboundSa* sa;
    Entry* saved;
    uint64_t reserved;
    std::string tunnel;
    uint64_t sampled;  // its last number at that time, for its rate
    Instant sampled_at = {};
    bool reported_exhausted = false;
    bool is_retired = false;
  };
  struct Receiver {
    InboundSa* sa;
    Entry* saved;
    bool is_retired = false;
  };
  struct Grant {
    StateWriter::SaveId save;
    const KeyedSa* sa;
    uint64_t up_to;
  };

  void check_none_is_leaving(std::span<const Newcomer> newcomers) const;
  void check_room_for(size_t unknown_keys) const;
  uint64_t wait_out_iv_floor();
  Range first_range(const OutboundKey& key, uint64_t iv_floor);
  void raise(Entry& saved, uint64_t sequence, uint64_t iv);
  void note_progress(const Receiver& receiver);
  void submit();
  void grant_saved();

  WallClock& clock_;
  size_t max_keys_;
  State state_;
  State changes_;  // not yet submitted
  StateWriter writer_;
  StateWriter::SaveId last_save_ = 0;
  std::optional<uint64_t> started_;  // until the first SAs are enrolled
  std::unordered_map<const KeyedSa*, Sender> senders_;
  std::unordered_map<const KeyedSa*, Receiver> receivers_;
  std::deque<Grant> grants_;  // that wait for their saves, oldest first
  std::map<std::string, Range> ahead_;
  StateWriter::SaveId ahead_save_ = 0;
  bool is_in_trouble_ = false;
};

}  // namespace warpseal
