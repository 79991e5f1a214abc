#include "pipeline/control/reservations.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/refusal.h"
#include "common/text.h"

namespace warpseal {
namespace {

// Why no (key, IV) pair repeats. An IV counter starts at or below the clock and rises by one a
// packet, far slower than nanoseconds pass, so the clock stays above every IV in use. So does the
// mark on disk, which is saved before its IVs are granted. A start resumes above both, and first
// waits out the most by which a mark, now perhaps lost, can have led the clock.
constexpr uint64_t kMarkLead = 500'000'000;
constexpr uint64_t kMaxWait = 1'000'000'000;
constexpr uint64_t kMaxIv = (uint64_t{1} << 63) - 1;

// A crash skips what is left of a reservation, which matters without ESN. So it starts small and
// doubles only while traffic uses it up quickly.
constexpr uint64_t kMinStep = uint64_t{1} << 22;
constexpr uint64_t kMaxStep = uint64_t{1} << 28;
constexpr std::chrono::seconds kQuickRefill{2};
// SAs that join later start above the mark, which may lead the clock by this much.
constexpr uint64_t kMaxHeadStart = kMarkLead - kMaxStep;
static_assert(kMaxStep < kMarkLead);

constexpr std::chrono::seconds kCheckpointInterval{1};

}  // namespace

Reservations::Reservations(const std::filesystem::path& state_folder, WallClock& clock,
                           size_t max_keys)
    : clock_(clock),
      max_keys_(max_keys),
      store_(state_folder),
      state_(store_.load()),
      started_(clock.now()) {}

uint64_t Reservations::wait_out_iv_floor() {
  const uint64_t mark = state_.iv_mark;
  const uint64_t now = clock_.now();
  uint64_t waited_for = started_ ? *started_ + kMarkLead : 0;
  if (mark <= now + kMaxWait) {
    waited_for = std::max(waited_for, started_ ? mark : mark - std::min(mark, kMaxHeadStart));
  } else if (started_) {
    spdlog::warn(
        "the clock is {} s behind the saved IV mark; until it catches up, only the state folder "
        "keeps IVs from repeating",
        (mark - now) / 1'000'000'000);
  }
  if (now < waited_for) clock_.sleep(std::min(waited_for - now, kMaxWait));
  const uint64_t floor = std::max({waited_for, mark, clock_.now()});
  if (floor > kMaxIv - kMaxStep) {
    throw std::runtime_error(
        "the clock or the saved IV mark leaves no IVs below 2^63; set the clock, give every tunnel "
        "new keys and empty the state folder");
  }
  started_.reset();
  return floor;
}

// Its new self could be on another lane, and there overtake it or accept a packet a second time.
void Reservations::check_none_is_leaving(std::span<const Newcomer> newcomers) const {
  std::set<const uint64_t*> leaving;
  for (const auto& [keyed, sender] : senders_) {
    if (sender.is_retired) leaving.insert(sender.saved);
  }
  for (const auto& [keyed, receiver] : receivers_) {
    if (receiver.is_retired) leaving.insert(receiver.saved);
  }
  for (const auto& [keyed, fingerprint, tunnel] : newcomers) {
    const auto& counters =
        keyed->direction() == Direction::kOutbound ? state_.outbound : state_.inbound;
    const auto saved = counters.find(fingerprint);
    if (saved == counters.end() || !leaving.contains(&saved->second)) continue;
    throw Refusal(Refusal::kExists,
                  fmt::format("tunnel \"{}\": packets from before its key was removed are still "
                              "in flight; reload again",
                              printable(tunnel)));
  }
}

// None can be forgotten: if it returned, its old packets would be accepted again.
void Reservations::check_room_for(std::span<const Newcomer> newcomers) const {
  const size_t unknown = std::ranges::count_if(newcomers, [this](const Newcomer& newcomer) {
    const auto& counters =
        newcomer.sa->direction() == Direction::kOutbound ? state_.outbound : state_.inbound;
    return !counters.contains(newcomer.fingerprint);
  });
  if (unknown == 0 || state_.outbound.size() + state_.inbound.size() + unknown <= max_keys_) return;
  throw Refusal(
      Refusal::kLimit,
      fmt::format("the state folder is limited to {} static keys; stop, give every tunnel "
                  "new keys, and empty the folder",
                  max_keys_));
}

void Reservations::enrol(std::span<const Newcomer> newcomers) {
  if (newcomers.empty()) return;
  check_none_is_leaving(newcomers);
  check_room_for(newcomers);
  const uint64_t iv_floor = wait_out_iv_floor();
  note_inbound_progress();
  for (const auto& [keyed, fingerprint, tunnel] : newcomers) {
    if (keyed->direction() == Direction::kInbound) {
      uint64_t& saved = state_.inbound[fingerprint];
      keyed->inbound().window.resume_after(saved);
      receivers_.emplace(keyed, Receiver{&keyed->inbound(), &saved});
      continue;
    }
    uint64_t& saved = state_.outbound[fingerprint];
    OutboundSa& sa = keyed->outbound();
    sa.sequence.resume_after(saved, iv_floor);
    sa.path.resume_after(saved);
    plan_reservation(
        senders_.emplace(keyed, Sender{&sa, &saved, saved, tunnel, kMinStep}).first->second,
        Instant{});
  }
  try {
    save_and_grant();
  } catch (const std::system_error&) {
    for (const Newcomer& newcomer : newcomers) release(*newcomer.sa);
    throw;
  }
}

void Reservations::retire(const KeyedSa& sa) {
  const auto sender = senders_.find(&sa);
  if (sender != senders_.end()) sender->second.is_retired = true;
  const auto receiver = receivers_.find(&sa);
  if (receiver != receivers_.end()) receiver->second.is_retired = true;
}

// The numbers that it has reserved are skipped if it returns, as after a crash.
void Reservations::release(const KeyedSa& sa) {
  senders_.erase(&sa);
  const auto receiver = receivers_.find(&sa);
  if (receiver == receivers_.end()) return;
  outdated_ |= receiver->second.note_progress();
  receivers_.erase(receiver);
}

void Reservations::tick(Instant now) {
  const bool checkpoint = now >= next_checkpoint_;
  if (unsaved_ && !checkpoint) return;

  bool changed = unsaved_;
  for (auto& [keyed, sender] : senders_) changed |= plan_reservation(sender, now);
  if (checkpoint) {
    next_checkpoint_ = now + kCheckpointInterval;
    note_inbound_progress();
    changed |= std::exchange(outdated_, false);
    report_exhaustion();
  }
  if (!changed) return;
  try {
    save_and_grant();
    if (std::exchange(unsaved_, false)) spdlog::info("the state is being saved again");
  } catch (const std::system_error& error) {
    if (!std::exchange(unsaved_, true)) {
      spdlog::error(
          "{}; each tunnel stops sending when its reserved numbers run out, and what arrives "
          "meanwhile could be replayed once after a crash",
          error.what());
    }
  }
}

// Raises the SA's entry in state_ when less than three quarters of a step remain.
bool Reservations::plan_reservation(Sender& sender, Instant now) {
  const SequenceCounter& sequence = sender.sa->sequence;
  const uint64_t last = sequence.last();
  const uint64_t reserved = sender.reserved;
  if (sender.is_retired || reserved >= sequence.max() || reserved - last > sender.step / 4 * 3) {
    return false;
  }
  const bool quick = now < sender.reserved_at + kQuickRefill;
  sender.step = std::clamp(quick ? sender.step * 2 : sender.step / 2, kMinStep, kMaxStep);
  sender.reserved_at = now;
  const uint64_t end =
      last + std::min({sender.step, sequence.max() - last, kMaxIv - sequence.iv_of(last)});
  if (end <= reserved) return false;
  sender.reserved = end;
  *sender.saved = std::max(*sender.saved, end);
  state_.iv_mark = std::max(state_.iv_mark, sequence.iv_of(end));
  return true;
}

void Reservations::note_inbound_progress() {
  for (const auto& [keyed, receiver] : receivers_) outdated_ |= receiver.note_progress();
}

void Reservations::save_and_grant() {
  store_.save(state_);
  for (const auto& [keyed, sender] : senders_) {
    SequenceCounter& sequence = sender.sa->sequence;
    // A number saved under ESN may lie beyond what the SA may use now that ESN is off.
    const uint64_t granted = std::min(sender.reserved, sequence.max());
    if (granted != sequence.granted()) sequence.grant_up_to(granted);
  }
}

void Reservations::report_exhaustion() {
  for (auto& [keyed, sender] : senders_) {
    if (sender.sa->sequence.is_exhausted() && !std::exchange(sender.reported_exhausted, true)) {
      spdlog::error(
          "tunnel \"{}\" has used all its sequence numbers and sends no more; give it new keys, "
          "and set esn = true at both ends",
          printable(sender.tunnel));
    }
  }
}

void Reservations::finish() {
  note_inbound_progress();
  for (auto& [keyed, sender] : senders_) {
    if (!sender.is_retired) *sender.saved = sender.reserved = sender.sa->sequence.last();
  }
  save_and_grant();
}

}  // namespace warpseal
