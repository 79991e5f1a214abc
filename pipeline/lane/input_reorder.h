#pragma once

#include "pipeline/lane/decryptor.h"
#include "pipeline/lane/input_burst.h"
#include "pipeline/lane/tx_pacer.h"
#include "pipeline/stack/ip_output.h"

namespace warpseal {

// The owner's part in inbound bursts. While one SA is more than the lane can decrypt and other
// lanes have time, it posts all that arrives from the cipher side, and finishes the bursts in their
// order. So the replay window still moves on this lane alone, and after authentication.
class InputReorder {
 public:
  // The lane's usual steps, for the packets that a helper has left.
  class Stages {
   public:
    // The scheduler has room for them.
    virtual void process_frames(Burst frames, std::optional<PortId> port) = 0;
    virtual void process_decrypted(const Ticket& ticket, const Job& job, JobResult result) = 0;

   protected:
    ~Stages() = default;
  };

  InputReorder(uint32_t lane, InputBursts& bursts, const Scheduler& scheduler, Decryptor& decryptor,
               IpOutput& output, Stats& stats, Stages& stages)
      : lane_(lane),
        bursts_(bursts),
        scheduler_(scheduler),
        decryptor_(decryptor),
        output_(output),
        stats_(stats),
        stages_(stages),
        fences_(bursts.rings.empty() ? 0 : limits::kSharedPackets) {}

  // For each burst from the cipher side that it has not posted, and each run of the lane's own
  // jobs.
  void note_burst(bool is_full, Instant now);
  void note_jobs(const Scheduler::Finished& batch, size_t first, size_t last);

  // Meanwhile all bursts from the cipher side go to post(), and have at most room() frames.
  bool is_active() const { return sa_ != nullptr || !empty(); }
  size_t room() const;
  void post(Burst frames, std::optional<PortId> port);
  bool is_oldest_unclaimed() const { return !empty() && ring().claimed() == dispatched_ / kPlaces; }
  // Finishes what has its turn, and says whether there was any.
  bool drain(Instant now);
  // Before the lane completes an inbound job of its own: finishes the packets that came earlier.
  // Says whether later ones wait for its jobs, so that the next job needs another call.
  bool finish_before(uint64_t job, Instant now) {
    if (finished_ != dispatched_) finish(job, false, now);
    return finished_ != dispatched_;
  }

  // It posts no more bursts for that long.
  void pause(Instant until);
  // After each change by the supervisor.
  void forget_retired();
  uint64_t posted() const { return posted_; }
  uint64_t drained() const { return finished_ / kPlaces; }
  bool empty() const { return drained() == posted_; }
  // Once no lane is stepped any more.
  void drop_all(Drop reason);

 private:
  // How sharing has gone since the last review.
  struct Interval {
    Instant start;
    size_t bursts = 0;
    size_t by_others = 0;
    size_t packets = 0;
    size_t unprocessed = 0;
    size_t waits_for_keys = 0;
  };
  // A packet's position is its burst's number times kPlaces, plus its place in the burst.
  static constexpr uint64_t kPlaces = limits::kSharedBurst;
  // The packets from this position on wait for the lane's jobs before this one.
  struct Fence {
    uint64_t position;
    uint64_t job;
  };

  InputBursts::Ring& ring() const { return bursts_.rings[lane_]; }
  void dispatch(Instant now);
  size_t process_unprocessed(InputBurst& burst, size_t first);
  size_t pass_decrypted(const InputBurst& burst, size_t first, Instant now);
  void wait_for_keys(Instant now);
  void review(const InputBurst& burst, Instant now);
  void finish(uint64_t jobs_done, bool is_paced, Instant now);
  void finish_packets(InputBurst& burst, size_t first, size_t end);
  bool holds(uint64_t position) const;
  void stop();

  uint32_t lane_;
  InputBursts& bursts_;
  const Scheduler& scheduler_;
  Decryptor& decryptor_;
  IpOutput& output_;
  Stats& stats_;
  Stages& stages_;

  InboundSa* sa_ = nullptr;         // for the next bursts
  InboundSa* candidate_ = nullptr;  // it has had all of the last runs of jobs
  size_t candidate_runs_ = 0;
  size_t full_bursts_ = 0;
  Instant next_start_;
  Interval interval_;

  uint64_t posted_ = 0;
  size_t packets_ = 0;
  // The unprocessed packets before this position have gone through the lane's usual steps. That
  // runs ahead of finishing, so that the engine's round trips for them overlap.
  uint64_t dispatched_ = 0;
  uint64_t finished_ = 0;
  size_t others_ = 0;  // packets of the burst being dispatched that were not the SA's
  const InboundSa* last_sa_ = nullptr;
  bool needs_fence_ = false;  // the lane may have jobs for that SA that no fence covers
  bool is_waiting_for_keys_ = false;
  std::vector<Fence> fences_;
  uint64_t first_fence_ = 0;
  uint64_t end_fence_ = 0;
  TxPacer pacer_;
  PortId last_port_ = 0;
};

}  // namespace warpseal
