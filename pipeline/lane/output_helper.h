#pragma once

#include "pipeline/engine/scheduler.h"
#include "pipeline/lane/flow_cache.h"
#include "pipeline/lane/output_burst.h"

namespace warpseal {

// What a lane does with outbound packets for another lane's SA. It hands them off, unless that lane
// is falling behind and one SA has most of them. Then it gathers that SA's packets in bursts, which
// keep their place among the handoffs, and encrypts them itself.
class OutputHelper {
 public:
  // An owner is falling behind when `backlog` packets wait in its ring.
  OutputHelper(uint32_t lane, size_t backlog, Scheduler& scheduler, Handoff& handoff, Stats& stats);

  // For a flow whose action is kHandoff. False means that the packet needs hand_off().
  WARPSEAL_HOT bool add_to_open_burst(const Packet& packet, const FlowEntry& flow) {
    OutputBurst* burst = owners_[flow.detail].open;
    if (burst == nullptr || !usually(burst->sa == flow.sa) ||
        !usually(burst->count < limits::kSharedBurst) || !usually(is_simple(packet, *burst))) {
      return false;
    }
    const size_t place = burst->count++;
    burst->bytes += packet.length;
    burst->lengths[place] = packet.length;
    burst->policies[place] = flow.policy;
    burst->packets[place] = packet.to_mbuf();
    return true;
  }
  void hand_off(Packet packet, const FlowEntry& flow, const Spd& spd, Instant now);

  bool empty() const { return busy_owners_ == 0; }
  // Passes bursts to their owners, and takes back those that have ended.
  void flush(Instant now);
  // Gives the scheduler up to `room` packets that have their numbers. Returns how many.
  size_t submit(size_t room, Instant now);
  // Completes the run of its jobs that begins at `first`, and returns its end.
  size_t complete(const Scheduler::Finished& batch, size_t first);

  // Later packets go into new bursts. Returns how many bursts have been opened.
  uint64_t close_all(Instant now);
  bool has_ended_first(uint64_t bursts) const;
  // Once no lane is stepped any more.
  void drop_all(Drop reason);

 private:
  struct Owner {
    OutputBurst* open = nullptr;
    OutputBurst* oldest = nullptr;  // these three are of those that the owner has been sent
    OutputBurst* first_unsubmitted = nullptr;
    OutputBurst* newest = nullptr;
    size_t bursts = 0;
    Instant needs_help_until;
    const Sa* last_sa = nullptr;  // these two are only compared
    const Sa* elephant = nullptr;
    size_t streak = 0;
  };

  // The owner deals with a packet that has no hop left, may be a SYN, or does not fit the path.
  WARPSEAL_HOT static bool is_simple(const Packet& packet, const OutputBurst& burst) {
    using enum PacketType;
    if (packet.type == kFrame) return packet.length + etherip::kHeaderBytes <= burst.max_payload;
    return packet.syn == 0 && packet.length <= burst.max_payload &&
           (packet.type == kIpv4 ? ttl_of<kIpv4>(packet.bytes()) : ttl_of<kIpv6>(packet.bytes())) >
               1;
  }

  bool needs_help(size_t lane, const Sa& sa, Instant now);
  void open(size_t lane, OutboundSa& sa, const Spd& spd);
  void close(size_t lane, Instant now);
  bool should_close(const Owner& owner) const;
  void take_back(Owner& owner);
  void submit(OutputBurst& burst, size_t count, Instant now);
  void drop(const OutputBurst& burst, size_t first, size_t end, Drop reason);

  uint32_t lane_;
  size_t backlog_;
  Scheduler& scheduler_;
  Handoff& handoff_;
  Stats& stats_;
  RandomIvs random_ivs_;
  std::vector<Owner> owners_;  // by lane
  uint64_t busy_owners_ = 0;   // a bit for each that has bursts
  size_t last_served_ = 0;
  std::vector<OutputBurst> bursts_;
  std::vector<OutputBurst*> free_;
  size_t packets_ = 0;                      // an open burst counts as full
  std::array<uint16_t, 256> packets_of_{};  // in closed bursts, by tunnel hash
  uint64_t opened_ = 0;
};

}  // namespace warpseal
