#pragma once

#include "pipeline/lane/handoff.h"
#include "pipeline/stack/topology.h"

namespace warpseal {

// The receive queues that one lane polls. A NIC puts all of an SA's ESP on one queue, and mostly
// not on that of the SA's lane. If handing it off is more than this lane can do, the queue moves to
// that lane, which can share whole bursts without reading them.
class RxSources {
 public:
  // A port's receive queue, or without a port the handoff ring.
  struct Source {
    std::optional<PortId> port;
    uint16_t queue = 0;
    bool has_both_roles = false;  // then it never moves, which could reorder its plain packets
    uint8_t owner = 0;            // of most of its packets lately
    size_t congestion = 0;        // about how many of those have come in full bursts
    Instant congested_since = {};
    Instant last_busy = {};
    Instant full_since = Instant::max();
  };

  // A cipher port's queues are dealt from the last lane down, so that where each port has few,
  // different lanes poll them. The function is its own inverse.
  static uint16_t first_cipher_queue_of(size_t lane, size_t lanes) { return lanes - 1 - lane; }

  RxSources(uint32_t lane, const Topology& topology, Handoff& inbound_handoff);

  size_t count(Direction direction) const { return sources_[direction].size(); }
  Source& next(Direction direction) {
    size_t& place = last_[direction];
    place = place + 1 < count(direction) ? place + 1 : 0;
    return sources_[direction][place];
  }

  // For each inbound packet that is handed off, and then for its burst.
  void note_handoff(uint8_t to_lane) {
    if (votes_ == 0) majority_ = to_lane;
    votes_ += majority_ == to_lane ? 1 : -1;
  }
  void note_burst(Source& source, size_t frames, bool is_full, Instant now);

  // For inbound packets that may not be a shared SA's.
  void note_mixed_traffic(Instant now) { last_mixed_ = now; }

  // Takes the queues that other lanes have passed on, and says whether there were any.
  bool adopt(Instant now);
  // Passes on a queue that another lane needs, and returns one that is quiet or overflows. The lane
  // holds none of their packets, unless in its own engine.
  void migrate(Instant now);
  bool has_queue_to_return(Instant now) const;
  // Only the handoff rings remain.
  void stop();

 private:
  size_t home_of(uint16_t queue, Role role) const {
    return role == Role::kPlain ? queue % handoff_.lanes()
                                : first_cipher_queue_of(queue % handoff_.lanes(), handoff_.lanes());
  }
  bool should_return(const Source& source, Instant now) const;

  uint32_t lane_;
  Handoff& handoff_;
  ByDirection<std::vector<Source>> sources_;  // the handoff ring first
  ByDirection<size_t> last_{};
  uint8_t majority_ = 0;
  size_t votes_ = 0;
  Instant last_mixed_;
  bool has_stopped_ = false;
};

}  // namespace warpseal
