#include "pipeline/engine/scheduler.h"

#include <algorithm>
#include <utility>

namespace warpseal {

Scheduler::Scheduler(Engine& engine, const SchedulerSettings& settings, NumaNode node,
                     Duration patience)
    : pacer_(settings),
      batch_bytes_(settings.batch_bytes),
      queue_(engine.make_queue({settings.depth, settings.batch_packets, node})),
      standby_(engine.standby()),
      patience_(standby_ != nullptr ? patience : limits::kBatchTimeout),
      batches_(settings.depth) {
  if (standby_ != nullptr) {
    other_queue_ = standby_->engine.make_queue({settings.depth, settings.batch_packets, node});
  }
  for (Batch& batch : batches_) batch.tickets.resize(settings.batch_packets);
  use_queues_records();
  fail_over_if_empty();
}

void Scheduler::use_queues_records() {
  for (size_t i = 0; i < batches_.size(); ++i) {
    batches_[i].jobs = queue_->jobs(i);
    batches_[i].results = queue_->results(i);
  }
  open_next();
}

bool Scheduler::should_fail_over() const {
  return standby_ != nullptr && standby_->has_taken_over.load(std::memory_order_acquire);
}

void Scheduler::fail_over_if_empty() {
  if (!should_fail_over() || !empty()) return;
  std::swap(queue_, other_queue_);
  standby_ = nullptr;
  engine_failed_ = false;
  use_queues_records();
}

size_t Scheduler::room() const {
  const size_t taken = running_packets_ + filling_.count();
  if (running_ == batches_.size() || taken >= pacer_.window()) return 0;
  if (engine_failed_ && standby_ != nullptr) return 0;  // what it took would only be dropped
  const size_t in_later_batches = (batches_.size() - running_ - 1) * pacer_.batch_packets();
  return std::min(filling_.end - filling_.next_job + in_later_batches, pacer_.window() - taken);
}

void Scheduler::flush(Instant now, bool packets_arriving) {
  if (filling_.count() == 0) return fail_over_if_empty();
  if (!filling_.opened) filling_.opened = now;
  if (filling_.bytes >= batch_bytes_ || now - *filling_.opened >= pacer_.fill_time() ||
      (running_ == 0 && !packets_arriving)) {
    start(now);
  }
}

// The last free batch may grow to its full size, in case the pacer shrinks the others under a burst
// that was taken in before.
void Scheduler::open_next() {
  Batch& batch = batches_[next_];
  const bool is_last = running_ + 1 >= batches_.size();
  Job* const first = batch.jobs.data();
  filling_ = {first, first, first + (is_last ? batch.tickets.size() : pacer_.batch_packets()),
              batch.tickets.data()};
}

void Scheduler::start(Instant now) {
  Batch& batch = batches_[next_];
  batch.count = filling_.count();
  batch.opened = filling_.opened.value_or(now);
  batch.started = now;
  std::fill_n(batch.results.begin(), batch.count, JobResult{});
  if (!engine_failed_) batch.engine = queue_->start(next_, batch.count);
  running_packets_ += batch.count;
  counters_.batches_in_flight.set(++running_);
  next_ = next_ + 1 == batches_.size() ? 0 : next_ + 1;
  open_next();
}

// Once a batch has failed or hung, the engine may still write to any of the records, so none is
// trusted or given to it again. The standby has records of its own.
BatchState Scheduler::oldest_state(Instant now) {
  if (engine_failed_) return BatchState::kFailed;
  const BatchState state = queue_->poll(oldest_);
  if (state == BatchState::kRunning) {
    // While this thread stands still, so may a GPU that it has to wake; and so with another lane's.
    const Instant since = std::max(std::exchange(last_look_, now), batches_[oldest_].started);
    if (waited_ < limits::kMaxCountedGap || !queue_->is_waking() ||
        now - batches_[oldest_].started > limits::kBatchTimeout) {
      waited_ += std::min<Duration>(now - since, limits::kMaxCountedGap);
    }
  }
  engine_failed_ = state == BatchState::kFailed || waited_ > patience_ || should_fail_over();
  if (!engine_failed_) return state;
  if (standby_ != nullptr) standby_->has_taken_over = true;
  return BatchState::kFailed;
}

void Scheduler::release_oldest(Instant now) {
  const Batch& batch = batches_[oldest_];
  if (engine_failed_) {
    counters_.failed_batches.add();
  } else {
    counters_.engine_packets[static_cast<size_t>(batch.engine)].add(batch.count);
    counters_.batch_packets.observe(batch.count);
    counters_.batch_nanoseconds.observe(std::chrono::nanoseconds(now - batch.started).count());
    pacer_.note_batch(batch.count, batch.opened, batch.started, now);
  }
  ++retired_;
  jobs_retired_ += batch.count;
  running_packets_ -= batch.count;
  oldest_ = oldest_ + 1 == batches_.size() ? 0 : oldest_ + 1;
  counters_.batches_in_flight.set(--running_);
  waited_ = {};
}

}  // namespace warpseal
