#include "pipeline/engine/scheduler.h"

#include <algorithm>

#include "common/limits.h"

namespace warpseal {

Scheduler::Scheduler(Engine& engine, const SchedulerSettings& settings)
    : settings_(settings),
      queue_(engine.make_queue(settings.depth, settings.batch_packets)),
      batches_(settings.depth) {
  for (size_t i = 0; i < batches_.size(); ++i) {
    batches_[i].jobs = queue_->jobs(i);
    batches_[i].results = queue_->results(i);
    batches_[i].tickets.resize(settings.batch_packets);
  }
}

void Scheduler::flush(Instant now, bool packets_arriving) {
  const Batch& batch = batches_[filling_];
  if (running_ == batches_.size() || batch.count == 0) return;
  if (batch.bytes >= settings_.batch_bytes || now - batch.since >= settings_.flush_time ||
      (running_ == 0 && !packets_arriving)) {
    start(now);
  }
}

void Scheduler::start(Instant now) {
  Batch& batch = batches_[filling_];
  std::fill_n(batch.results.begin(), batch.count, JobResult{});
  batch.since = now;
  if (!engine_failed_) queue_->start(filling_, batch.count);
  filling_ = (filling_ + 1) % batches_.size();
  counters_.batches_in_flight.set(++running_);
}

// Once a batch has failed or hung, the engine may still write to any of the records, so none is
// trusted or given to it again.
BatchState Scheduler::oldest_state(Instant now) {
  if (engine_failed_) return BatchState::kFailed;
  const BatchState state = queue_->poll(oldest_);
  engine_failed_ =
      state == BatchState::kFailed ||
      (state == BatchState::kRunning && now - batches_[oldest_].since > limits::kBatchTimeout);
  return engine_failed_ ? BatchState::kFailed : state;
}

void Scheduler::release_oldest(Instant now) {
  Batch& batch = batches_[oldest_];
  if (engine_failed_) {
    counters_.failed_batches.add();
  } else {
    counters_.batch_packets.observe(batch.count);
    counters_.batch_nanoseconds.observe(std::chrono::nanoseconds(now - batch.since).count());
  }
  batch.count = 0;
  batch.bytes = 0;
  oldest_ = (oldest_ + 1) % batches_.size();
  counters_.batches_in_flight.set(--running_);
}

}  // namespace warpseal
