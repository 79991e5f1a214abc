#include "pipeline/lane/input_reorder.h"

#include <utility>

namespace warpseal {
namespace {

using enum InputBurst::Outcome;

constexpr size_t kMinRepeats = 2;  // of full bursts, and of runs of jobs for one SA
constexpr size_t kTrialBursts = 32;
constexpr std::chrono::milliseconds kTrialTime{2};  // so that sleeping lanes have woken
constexpr std::chrono::milliseconds kPauseAfterWaste{20};

}  // namespace

void InputReorder::note_jobs(const Ticket& first, const Ticket& last) {
  auto* sa =
      first.sa == last.sa && !first.sa->is_retired ? static_cast<InboundSa*>(first.sa) : nullptr;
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
  fenced_sa_ = nullptr;
  trial_ = {now};
  bursts_.posting.set(lane_, true);
}

void InputReorder::stop() {
  sa_ = nullptr;
  if (empty()) bursts_.posting.set(lane_, false);
}

void InputReorder::forget_retired() {
  if (candidate_ != nullptr && candidate_->is_retired) candidate_ = nullptr;
  if (sa_ != nullptr && sa_->is_retired) stop();
}

size_t InputReorder::room() const {
  const bool is_full = posted_ - drained_ == limits::kSharedBursts ||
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
  const std::pair before(drained_, place_);
  while (!empty()) {
    InputBurst& burst = ring()[drained_];
    if (!burst.is_done.load(std::memory_order_acquire) || !finish(burst, now)) break;
    burst.grant.release(*burst.sa);
    packets_ -= burst.count;
    ++drained_;
    judge(burst, now);
    place_ = others_ = 0;
  }
  return before != std::pair(drained_, place_);
}

// Says whether it has come to the burst's end.
bool InputReorder::finish(InputBurst& burst, Instant now) {
  if (place_ == 0 && !pacer_.may_send(output_.queues()[last_port_], now)) return false;
  if (fenced_sa_ != burst.sa) fenced_sa_ = nullptr;
  for (size_t i = place_; i < burst.count; i += kCacheLineBytes / sizeof(InputBurst::Record)) {
    prefetch_to_read(&burst.records[i]);
  }
  while (place_ < burst.count) {
    const InputBurst::Outcome outcome = burst.records[place_].outcome;
    if (outcome == kOther || outcome == kDeferred) {
      if (!process_untouched(burst)) return false;
    } else if (outcome == kDropped) {
      ++place_;
    } else if (!has_passed_fence(*burst.sa)) {
      return false;
    } else {
      outcome == kReady ? send_ready(burst) : complete_decrypted(burst);
    }
  }
  return true;
}

bool InputReorder::process_untouched(InputBurst& burst) {
  const InputBurst::Outcome outcome = burst.records[place_].outcome;
  const size_t most = std::min(burst.count, place_ + scheduler_.room());
  const size_t first = place_;
  while (place_ < most && burst.records[place_].outcome == outcome) ++place_;
  if (place_ == first) return false;

  const uint64_t jobs_before = scheduler_.jobs_added();
  stages_.process_frames(Burst(burst.packets).subspan(first, place_ - first), burst.port);
  trial_.untouched += place_ - first;
  if (outcome == kOther) others_ += place_ - first;
  if (outcome == kDeferred &&
      (scheduler_.jobs_added() != jobs_before || decryptor_.pending().holds(*burst.sa))) {
    fenced_sa_ = nullptr;
  }
  return true;
}

bool InputReorder::has_passed_fence(const InboundSa& sa) {
  if (!usually(fenced_sa_ == &sa)) {
    if (decryptor_.pending().holds(sa)) return false;
    fenced_sa_ = &sa;
    fence_ = scheduler_.jobs_added();
    ++trial_.fences;
  }
  return scheduler_.jobs_retired() >= fence_;
}

void InputReorder::send_ready(InputBurst& burst) {
  InboundSa& sa = *burst.sa;
  TxQueue* const queues = output_.queues().data();
  const size_t count = burst.count;
  size_t place = place_;
  last_port_ = burst.records[place].port;
  for (; place < count && burst.records[place].outcome == kReady; ++place) {
    const InputBurst::Record& record = burst.records[place];
    const Verdict verdict = usually(sa.window.accept(record.sequence))
                                ? esp::admit_input(sa, record.length)
                                : Drop::kReplay;
    if (usually(!verdict)) {
      queues[record.port].send(burst.packets[place]);
    } else {
      stats_.drop_for(sa, burst.packets[place], Direction::kInbound, *verdict);
    }
  }
  place_ = place;
}

void InputReorder::complete_decrypted(InputBurst& burst) {
  auto& [job, ticket, result] = burst.finished[place_++];
  ticket.purpose = Ticket::kInput;
  if (burst.grant.has_epochs) burst.sa->epochs->pin(job.key);  // completion releases it
  stages_.process_decrypted(ticket, job, result);
}

// Sharing goes on while others do a fair part, and the lane itself is left with little.
void InputReorder::judge(const InputBurst& burst, Instant now) {
  if (sa_ == nullptr) return stop();
  if (others_ > burst.count / 2 && candidate_ != nullptr && candidate_ != sa_ &&
      candidate_runs_ >= kMinRepeats) {
    sa_ = candidate_;  // as after a rekey
    return;
  }
  ++trial_.bursts;
  trial_.by_others += burst.helper != lane_ ? 1 : 0;
  trial_.packets += burst.count;
  if (trial_.bursts < kTrialBursts || now < trial_.start + kTrialTime) return;
  const Trial trial = std::exchange(trial_, {now});
  if (trial.untouched > trial.packets / 2 || trial.fences > trial.bursts / 4 ||
      decryptor_.esn_search().wants_sample()) {
    next_start_ = now + kPauseAfterWaste;
    stop();
  } else if (trial.by_others < trial.bursts / 8) {
    stop();
  }
}

void InputReorder::drop_all(Drop reason) {
  for (; !empty(); ++drained_, place_ = 0) {
    const InputBurst& burst = ring()[drained_];
    const size_t prepared = drained_ < ring().claimed() ? burst.prepared : 0;
    for (size_t i = place_; i < burst.count; ++i) {
      const InputBurst::Outcome outcome = i < prepared ? burst.records[i].outcome : kDeferred;
      if (outcome != kSubmitted && outcome != kDropped) {
        stats_.drop(burst.packets[i], Direction::kInbound, reason);
      }
    }
  }
  stop();
}

}  // namespace warpseal
