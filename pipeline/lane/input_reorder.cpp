#include "pipeline/lane/input_reorder.h"

#include <utility>

namespace warpseal {
namespace {

using enum InputBurst::Outcome;

constexpr size_t kMinRepeats = 2;  // of full bursts, and of runs of jobs for one SA
constexpr size_t kReviewBursts = 32;
constexpr std::chrono::milliseconds kReviewTime{2};  // so that sleeping lanes have woken
constexpr size_t kMaxWaitsForKeys = 8;               // in one interval
constexpr std::chrono::milliseconds kHoldDownTime{20};

bool is_unprocessed(const InputBurst::Record& record) {
  return record.outcome == kOtherTraffic || record.outcome == kDeferred;
}

}  // namespace

// Forged packets must not start it.
void InputReorder::note_jobs(const Scheduler::Finished& batch, size_t first, size_t last) {
  Sa* const its = batch.tickets[first].sa;
  const bool is_one_sa = its == batch.tickets[last].sa && !its->is_retired &&
                         esp::is_authentic(batch.results[first]) &&
                         esp::is_authentic(batch.results[last]);
  auto* sa = is_one_sa ? static_cast<InboundSa*>(its) : nullptr;
  candidate_runs_ = std::exchange(candidate_, sa) == sa ? candidate_runs_ + 1 : 1;
}

void InputReorder::note_burst(bool is_full, Instant now) {
  full_bursts_ = is_full ? full_bursts_ + 1 : 0;
  if (full_bursts_ < kMinRepeats || candidate_ == nullptr || candidate_runs_ < kMinRepeats ||
      now < next_start_ || (bursts_.spare.bits() & ~(uint64_t{1} << lane_)) == 0 ||
      decryptor_.esn_search().wants_sample()) {
    return;
  }
  sa_ = candidate_;
  last_sa_ = nullptr;
  interval_ = {now};
  bursts_.posting.set(lane_, true);
}

void InputReorder::stop() {
  sa_ = nullptr;
  if (empty()) bursts_.posting.set(lane_, false);
}

void InputReorder::pause(Instant until) {
  next_start_ = until;
  stop();
}

void InputReorder::forget_retired() {
  if (candidate_ != nullptr && candidate_->is_retired) candidate_ = nullptr;
  if (sa_ != nullptr && sa_->is_retired) stop();
}

size_t InputReorder::room() const {
  const bool is_full = posted_ - drained() == limits::kSharedBursts ||
                       packets_ + limits::kSharedBurst > limits::kSharedPackets;
  return sa_ == nullptr || is_full ? 0 : limits::kSharedBurst;
}

void InputReorder::post(Burst frames, std::optional<PortId> port) {
  InputBurst& burst = ring()[posted_++];
  burst.sa = sa_;
  burst.port = port;
  burst.count = frames.size();
  burst.grant.issue(*sa_);
  burst.is_done.store(false, std::memory_order_relaxed);
  std::ranges::copy(frames, burst.packets.begin());
  packets_ += frames.size();
  ring().post();
}

bool InputReorder::drain(Instant now) {
  const std::pair before(dispatched_, finished_);
  dispatch(now);
  // A full ring stops the lane's other traffic, so then a full port has to lose the excess.
  finish(scheduler_.jobs_retired(), room() != 0, now);
  return before != std::pair(dispatched_, finished_);
}

void InputReorder::dispatch(Instant now) {
  while (dispatched_ / kPlaces != posted_) {
    InputBurst& burst = ring()[dispatched_ / kPlaces];
    if (!burst.is_done.load(std::memory_order_acquire)) return;
    needs_fence_ |= std::exchange(last_sa_, burst.sa) != burst.sa;
    const size_t first = dispatched_ % kPlaces;
    const size_t end = is_unprocessed(burst.records[first]) ? process_unprocessed(burst, first)
                                                            : pass_decrypted(burst, first, now);
    if (end == first) return;
    dispatched_ += (end == burst.count ? kPlaces : end) - first;
    if (end != burst.count) continue;
    review(burst, now);
    others_ = 0;
  }
}

// These two return the end of the run that they have dealt with.
size_t InputReorder::process_unprocessed(InputBurst& burst, size_t first) {
  const InputBurst::Outcome outcome = burst.records[first].outcome;
  const size_t most = std::min(burst.count, first + scheduler_.room());
  size_t end = first;
  while (end < most && burst.records[end].outcome == outcome) ++end;
  if (end == first) return end;

  const uint64_t jobs_before = scheduler_.jobs_added();
  stages_.process_frames(Burst(burst.packets).subspan(first, end - first), burst.port);
  interval_.unprocessed += end - first;
  if (outcome == kOtherTraffic) others_ += end - first;
  needs_fence_ |= outcome == kDeferred &&
                  (scheduler_.jobs_added() != jobs_before || decryptor_.pending().holds(*burst.sa));
  return end;
}

size_t InputReorder::pass_decrypted(const InputBurst& burst, size_t first, Instant now) {
  if (needs_fence_) {
    if (decryptor_.pending().holds(*burst.sa)) {
      wait_for_keys(now);
      return first;
    }
    fences_[end_fence_++ % fences_.size()] = {dispatched_, scheduler_.jobs_added()};
    needs_fence_ = is_waiting_for_keys_ = false;
  }
  if (burst.unprocessed == 0) return burst.count;
  const auto records = std::span(burst.records).first(burst.count);
  return std::ranges::find_if(records.subspan(first), is_unprocessed) - records.begin();
}

// The pending packet's epoch may need a slot that later bursts have pinned.
void InputReorder::wait_for_keys(Instant now) {
  for (uint64_t number = drained(); number != posted_; ++number) {
    InputBurst& burst = ring()[number];
    if (burst.is_done.load(std::memory_order_acquire)) burst.grant.release(*burst.sa);
  }
  if (!std::exchange(is_waiting_for_keys_, true) && ++interval_.waits_for_keys > kMaxWaitsForKeys) {
    pause(now + kHoldDownTime);
  }
}

void InputReorder::finish(uint64_t jobs_done, bool is_paced, Instant now) {
  while (finished_ != dispatched_) {
    uint64_t limit = dispatched_;
    if (first_fence_ != end_fence_) {
      const Fence& fence = fences_[first_fence_ % fences_.size()];
      if (fence.position == finished_) {
        if (jobs_done < fence.job) return;
        ++first_fence_;
        continue;
      }
      limit = fence.position;
    }
    if (is_paced && !pacer_.may_send(output_.queues()[last_port_], now)) return;
    InputBurst& burst = ring()[drained()];
    const size_t first = finished_ % kPlaces;
    const size_t end = std::min(burst.count, first + (limit - finished_));
    finish_packets(burst, first, end);
    finished_ += (end == burst.count ? kPlaces : end) - first;
    if (end != burst.count) continue;
    burst.grant.release(*burst.sa);
    packets_ -= burst.count;
  }
  if (sa_ == nullptr) stop();
}

void InputReorder::finish_packets(InputBurst& burst, size_t first, size_t end) {
  InboundSa& sa = *burst.sa;
  TxQueue* const queues = output_.queues().data();
  for (size_t i = first; i < end; i += kCacheLineBytes / sizeof(InputBurst::Record)) {
    prefetch_to_read(&burst.records[i]);
  }
  for (size_t i = first; i < end; ++i) {
    const InputBurst::Record& record = burst.records[i];
    if (!usually(record.outcome == kReady)) {
      if (record.outcome != kDecrypted) continue;
      const auto& [job, ticket, result] = burst.finished[i];
      stages_.process_decrypted(ticket, job, result);
      continue;
    }
    const Verdict verdict = usually(sa.window.accept(record.sequence))
                                ? esp::admit_input(sa, record.length)
                                : Drop::kReplay;
    if (usually(!verdict)) {
      queues[last_port_ = record.port].send(burst.packets[i]);
    } else {
      stats_.drop_for(sa, burst.packets[i], Direction::kInbound, *verdict);
    }
  }
}

// Sharing goes on while others do a fair part, and the lane itself is left with little.
void InputReorder::review(const InputBurst& burst, Instant now) {
  if (sa_ == nullptr) return;
  if (others_ > burst.count / 2 && candidate_ != nullptr && candidate_ != sa_ &&
      candidate_runs_ >= kMinRepeats) {
    sa_ = candidate_;  // as after a rekey
    return;
  }
  ++interval_.bursts;
  interval_.by_others += burst.helper != lane_ ? 1 : 0;
  interval_.packets += burst.count;
  if (interval_.bursts < kReviewBursts || now < interval_.start + kReviewTime) return;
  const Interval interval = std::exchange(interval_, {now});
  if (interval.unprocessed > interval.packets / 2 || decryptor_.esn_search().wants_sample()) {
    pause(now + kHoldDownTime);
  } else if (interval.by_others < interval.bursts / 8) {
    stop();
  }
}

// Whether the packet at this position is not with an engine, and has not been dropped or sent.
bool InputReorder::holds(uint64_t position) const {
  const InputBurst& burst = ring()[position / kPlaces];
  const size_t place = position % kPlaces;
  const bool has_record = position / kPlaces < ring().claimed() && place < burst.prepared;
  if (!has_record) return true;
  const InputBurst::Record& record = burst.records[place];
  if (is_unprocessed(record)) return position >= dispatched_;
  return record.outcome == kReady || record.outcome == kDecrypted;
}

void InputReorder::drop_all(Drop reason) {
  for (; !empty(); finished_ = (drained() + 1) * kPlaces) {
    const InputBurst& burst = ring()[drained()];
    for (size_t i = finished_ % kPlaces; i < burst.count; ++i) {
      if (holds(drained() * kPlaces + i))
        stats_.drop(burst.packets[i], Direction::kInbound, reason);
    }
  }
  dispatched_ = finished_;
  stop();
}

}  // namespace warpseal
