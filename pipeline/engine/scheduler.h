#pragma once

#include <memory>
#include <vector>

#include "common/counter.h"
#include "common/prefetch.h"
#include "common/time.h"
#include "pipeline/engine/engine.h"

struct rte_mbuf;

namespace warpseal {

struct SchedulerSettings {
  size_t depth;  // batches in the ring
  size_t batch_packets;
  size_t batch_bytes;
  Duration flush_time;
};

// What the lane keeps beside a job, to finish the packet later.
struct Ticket {
  rte_mbuf* packet;
  uint32_t tunnel;
  uint16_t outer_tos = 0;  // wide, since GCC fills padding in a way that stalls the store buffer
  uint16_t seat = 0;       // for kVerify: where the packet waits
};

struct SchedulerCounters {
  DoublingHistogram<1, 14> batch_packets;
  DoublingHistogram<1000, 18> batch_nanoseconds;  // from start to retirement
  Counter batches_in_flight;
  Counter failed_batches;
};

// A lane's ring of batches: one fills while others run. They finish in any order and retire oldest
// first, which is all that keeps packets in order. One thread uses it.
class Scheduler {
 public:
  struct Finished {
    std::span<const Ticket> tickets;
    std::span<const Job> jobs;
    std::span<const JobResult> results;
    bool failed;
  };

  Scheduler(Engine& engine, const SchedulerSettings& settings);

  // How many jobs add() will take before the next call of flush().
  size_t room() const {
    if (running_ == batches_.size()) return 0;
    return (batches_.size() - running_) * settings_.batch_packets - batches_[filling_].count;
  }

  void add(const Job& job, const Ticket& ticket, Instant now) {
    Batch& batch = batches_[filling_];
    if (batch.count == 0) batch.since = now;
    // The engine read these records last.
    prefetch_to_write(batch.jobs.data() + std::min(batch.count + 8, batch.jobs.size() - 1));
    batch.jobs[batch.count] = job;
    batch.tickets[batch.count] = ticket;
    batch.bytes += job.length;
    if (++batch.count == settings_.batch_packets) start(now);
  }

  // Starts the filling batch if it is large or old enough, or if waiting would gain nothing: no
  // packets are arriving and the engine is idle.
  void flush(Instant now, bool packets_arriving);

  // Gives the oldest batch to `finish` if it has ended, and says whether it had.
  template <class Finish>
  bool retire(Instant now, const Finish& finish) {
    if (running_ == 0) return false;
    const BatchState state = oldest_state(now);
    if (state == BatchState::kRunning) return false;
    const Batch& batch = batches_[oldest_];
    finish(Finished{std::span(batch.tickets).first(batch.count), batch.jobs.first(batch.count),
                    batch.results.first(batch.count), state == BatchState::kFailed});
    release_oldest(now);
    return true;
  }

  bool empty() const { return running_ == 0 && batches_[filling_].count == 0; }
  const SchedulerCounters& counters() const { return counters_; }

 private:
  struct Batch {
    std::span<Job> jobs;
    std::span<JobResult> results;
    std::vector<Ticket> tickets;
    size_t count = 0;
    size_t bytes = 0;
    Instant since;  // of the first job while it fills, of the start while it runs
  };

  void start(Instant now);
  BatchState oldest_state(Instant now);
  void release_oldest(Instant now);

  SchedulerSettings settings_;
  std::unique_ptr<EngineQueue> queue_;
  std::vector<Batch> batches_;
  size_t oldest_ = 0;
  size_t filling_ = 0;
  size_t running_ = 0;
  bool engine_failed_ = false;
  SchedulerCounters counters_;
};

}  // namespace warpseal
