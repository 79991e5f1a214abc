#pragma once

#include "pipeline/lane/inbound.h"
#include "pipeline/lane/outbound.h"

namespace warpseal {

// One core's share of the gateway: its queues, its batches and its SAs. One thread at a time calls
// it, and it never blocks, allocates or logs. Any thread may read its counters.
class alignas(64) Lane {
 public:
  Lane(const Fabric& fabric, size_t index, NumaNode node);

  // One round of work. Says whether there was any.
  bool step(Instant now);

  // Whether packets are with the engine, waiting for keys, or on their way to another lane or a
  // port.
  bool has_work_in_flight() const;

  // To stop: stop_receiving(), step() every lane until none has work in flight, then abandon().
  void stop_receiving() {
    receive_queues_ = {};
    is_receiving_ = false;
  }
  void abandon();

  struct Activity {
    Counter busy_nanoseconds;
    Counter rounds;  // of housekeeping, for as long as it is stepped
  };
  const Activity& activity() const { return activity_; }
  const Stats& stats() const { return context_.stats; }
  const SchedulerCounters& scheduler_counters() const { return context_.scheduler.counters(); }

  // The most buffers that one lane keeps from the pool.
  static size_t buffers_needed(const SchedulerSettings& scheduler);

 private:
  [[gnu::noinline]] void catch_up();
  void turn_to(const Snapshot& tables);
  bool take_in(Side side);
  bool retire();
  void finish(const Scheduler::Finished& batch);
  WARPSEAL_COLD void write_off(const Scheduler::Finished& batch);
  void keep_house();

  LaneContext context_;
  Discovery discovery_;
  HostRelay host_;
  Responder responder_;
  Router router_;
  Endpoint endpoint_;
  Outbound outbound_;
  Inbound inbound_;
  BySide<std::vector<uint16_t>> receive_queues_;
  Side first_side_ = Side::kPlain;
  BySide<size_t> next_source_{};
  Instant next_housekeeping_;
  uint64_t seen_ = 0;  // these two are revisions
  uint64_t releasing_ = 0;
  uint64_t batches_before_release_ = 0;
  Activity activity_;
  bool is_receiving_ = true;
  bool retired_already_ = false;  // in this step
  bool was_idle_ = false;
};

}  // namespace warpseal
