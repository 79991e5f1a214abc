// When a lane works on bursts of another lane's SA, and lets others work on its own.
#include "pipeline/lane/lane.h"

namespace warpseal {
namespace {

// A lane empties its queues before it helps, so that an overloaded tunnel loses its own packets and
// not those of others. Still, it helps after so many full bursts.
constexpr unsigned kBurstsBetweenHelp = 3;
constexpr std::chrono::milliseconds kTimeToReturnQueue{3};

}  // namespace

void Lane::prepare_or_post(const Received& received) {
  if (received.role == Role::kPlain) return look_up_and_prepare(received);
  const bool posts = input_reorder_.is_active();
  if (posts) {
    input_reorder_.post(received.frames, received.source->port);
  } else {
    look_up_and_prepare(received);
    input_reorder_.note_burst(received.is_full, now_);
  }
  sources_.note_burst(*received.source, received.frames.size(), received.is_full, now_);
  if (posts) received.source->last_busy = now_;
  if (!posts) sources_.note_mixed_traffic(now_);
}

// Before the lane's next burst takes the scheduler's room: work that others are waiting for.
bool Lane::help_first() {
  if (full_bursts_ < kBurstsBetweenHelp && !input_helper_.has_burst()) return false;
  const size_t room = std::min(scheduler_.room(), max_burst_);
  if (room < limits::kBurst) return false;
  if (input_helper_.has_burst()) return help_inbound(0, room);
  full_bursts_ = 0;
  return help(input_reorder_.is_oldest_unclaimed() ? uint64_t{1} << index_ : 0, room);
}

bool Lane::help_if_spare(const Received& received) {
  if (!output_helper_.empty()) output_helper_.flush(now_);
  if (received.is_full) {
    if (!std::exchange(was_behind_, true)) input_bursts_.spare.set(index_, false);
    full_bursts_ += received.frames.empty() ? 0 : 1;
    return false;
  }
  const uint64_t posting = input_bursts_.posting.bits();
  if (output_helper_.empty() && posting == 0) return false;
  const size_t all = scheduler_.room();
  const size_t room = std::min(all - std::min(all, limits::kBurst), max_burst_);
  return room != 0 && help(posting, room);
}

// The directions take turns.
bool Lane::help(uint64_t inbound_lanes, size_t room) {
  for (const Direction direction : {next_to_help_, reverse(next_to_help_)}) {
    if (direction == Direction::kOutbound ? help_outbound(room)
                                          : help_inbound(inbound_lanes, room)) {
      next_to_help_ = reverse(direction);
      return true;
    }
  }
  return false;
}

bool Lane::help_outbound(size_t room) {
  const size_t jobs = output_helper_.empty() ? 0 : output_helper_.submit(room, now_);
  if (jobs != 0) activity_.shared.outbound.add(jobs);
  return jobs != 0;
}

bool Lane::help_inbound(uint64_t lanes, size_t room) {
  input_helper_.claim(lanes);
  if (!input_helper_.has_burst()) return false;
  activity_.shared.inbound.add(input_helper_.submit(room, now_));
  return true;
}

bool Lane::finish_shared_bursts() {
  bool worked = output_reorder_.grant() != 0;
  worked |= output_reorder_.is_ordering() && output_reorder_.drain(now_);
  worked |= !input_reorder_.empty() && input_reorder_.drain(now_);
  return sources_.adopt(now_) || worked;
}

void Lane::review_sharing() {
  if (!std::exchange(was_behind_, false)) input_bursts_.spare.set(index_, true);
  if (input_reorder_.empty()) {
    sources_.migrate(now_);
  } else if (sources_.has_queue_to_return(now_)) {
    input_reorder_.pause(now_ + kTimeToReturnQueue);
  }
}

void Lane::process_frames(Burst frames, std::optional<PortId> port) {
  sources_.note_mixed_traffic(now_);
  std::ranges::copy(frames, frames_.begin());
  look_up_and_prepare({Burst(frames_).first(frames.size()),
                       port ? &output_.topology().ports()[*port] : nullptr, Role::kCipher});
}

void Lane::process_decrypted(const Ticket& ticket, const Job& job, JobResult result) {
  if (decryptor_.complete(ticket, job, result, now_)) parse_and_process(ticket, job, result);
}

}  // namespace warpseal
