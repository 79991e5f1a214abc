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
        stages_(stages) {}

  // For each burst from the cipher side that it has not posted, and each run of the lane's own
  // jobs.
  void note_burst(bool is_full, Instant now);
  void note_jobs(const Ticket& first, const Ticket& last);

  // Meanwhile all bursts from the cipher side go to post(), and have at most room() frames.
  bool is_active() const { return sa_ != nullptr || !empty(); }
  size_t room() const;
  void post(Burst frames, std::optional<PortId> port);
  bool is_oldest_unclaimed() const { return !empty() && ring().claimed() == drained_; }
  // Finishes what has its turn, and says whether there was any.
  bool drain(Instant now);

  // After each change by the supervisor.
  void forget_retired();
  uint64_t posted() const { return posted_; }
  uint64_t drained() const { return drained_; }
  bool empty() const { return drained_ == posted_; }
  // Once no lane is stepped any more.
  void drop_all(Drop reason);

 private:
  // How sharing has gone since it was last judged.
  struct Trial {
    Instant start;
    size_t bursts = 0;
    size_t by_others = 0;
    size_t packets = 0;
    size_t untouched = 0;
    size_t fences = 0;
  };

  InputBursts::Ring& ring() const { return bursts_.rings[lane_]; }
  bool finish(InputBurst& burst, Instant now);
  bool process_untouched(InputBurst& burst);
  bool has_passed_fence(const InboundSa& sa);
  void send_ready(InputBurst& burst);
  void complete_decrypted(InputBurst& burst);
  void judge(const InputBurst& burst, Instant now);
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
  Trial trial_;

  uint64_t posted_ = 0;
  uint64_t drained_ = 0;
  size_t packets_ = 0;
  size_t place_ = 0;   // in the oldest burst
  size_t others_ = 0;  // its packets that were not the SA's
  TxPacer pacer_;
  PortId last_port_ = 0;
  // The lane's own jobs for the SA have to retire before a later packet from a helper goes on.
  const InboundSa* fenced_sa_ = nullptr;
  uint64_t fence_ = 0;  // in jobs
};

}  // namespace warpseal
