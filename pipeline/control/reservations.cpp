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

// A reservation lasts this long at the SA's present rate, and is renewed when a quarter is used. So
// the disk may stall for seconds.
constexpr double kSecondsReserved = 8;
// A crash skips what is left of a reservation. That uses up an SA without ESN, and with ESN a peer
// can bridge only so many skips. So the reservations of quiet SAs are small.
constexpr uint64_t min_step(bool esn) {
  return uint64_t{1} << (esn ? 24 : 22);
}
constexpr uint64_t kMaxStep = uint64_t{1} << 28;
// SAs that join later start above the mark, which may lead the clock by this much.
constexpr uint64_t kMaxHeadStart = kMarkLead - kMaxStep;
static_assert(kMaxStep < kMarkLead);

}  // namespace

Reservations::Reservations(const std::filesystem::path& state_folder, WallClock& clock,
                           std::shared_ptr<Doorbell> bell, size_t max_keys)
    : clock_(clock),
      max_keys_(max_keys),
      writer_(state_folder, state_, std::move(bell)),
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
  std::set<const Entry*> leaving;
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
    if (saved == counters.end() || !leaving.contains(&*saved)) continue;
    throw Refusal(Refusal::kExists,
                  fmt::format("tunnel \"{}\": packets from before its key was removed are still "
                              "in flight; reload again",
                              printable(tunnel)));
  }
}

// None can be forgotten: if it returned, its old packets would be accepted again.
void Reservations::check_room_for(size_t unknown_keys) const {
  const size_t known = state_.outbound.size() + state_.inbound.size();
  if (unknown_keys == 0 || known + unknown_keys <= max_keys_) return;
  throw Refusal(
      Refusal::kLimit,
      fmt::format("the state folder is limited to {} static keys; stop, give every tunnel "
                  "new keys, and empty the folder",
                  max_keys_));
}

void Reservations::raise(Entry& saved, uint64_t sequence, uint64_t iv) {
  changes_.outbound[saved.first] = saved.second = std::max(saved.second, sequence);
  changes_.iv_mark = state_.iv_mark = std::max(state_.iv_mark, iv);
}

// A number saved under ESN may lie beyond what the SA may use now that ESN is off.
Reservations::Range Reservations::first_range(const OutboundKey& key, uint64_t iv_floor) {
  Entry& saved = *state_.outbound.try_emplace(key.fingerprint).first;
  const uint64_t after = saved.second;
  const uint64_t max = SequenceCounter(key.esn).max();
  const uint64_t count = std::min(min_step(key.esn), max - std::min(after, max));
  raise(saved, after + count, iv_floor + count);
  return {after, iv_floor, after + count};
}

void Reservations::reserve_ahead(std::span<const OutboundKey> keys) {
  const std::map<std::string, Range> earlier = std::exchange(ahead_, {});
  ahead_save_ = 0;
  if (keys.empty()) return;
  check_room_for(std::ranges::count_if(
      keys, [this](const OutboundKey& key) { return !state_.outbound.contains(key.fingerprint); }));
  const uint64_t iv_floor = wait_out_iv_floor();
  for (const OutboundKey& key : keys) {
    // A reload that keeps failing must not use up a key's numbers. The IVs have to be new, since
    // the same key may have gone on under another SPI.
    if (const auto unused = earlier.find(key.fingerprint); unused != earlier.end()) {
      state_.outbound[key.fingerprint] = unused->second.after;
    }
    ahead_[key.fingerprint] = first_range(key, iv_floor);
  }
  submit();
  ahead_save_ = last_save_;
}

void Reservations::enrol(std::span<const Newcomer> newcomers) {
  if (newcomers.empty()) return;
  check_none_is_leaving(newcomers);
  check_room_for(std::ranges::count_if(newcomers, [this](const Newcomer& newcomer) {
    const bool is_outbound = newcomer.sa->direction() == Direction::kOutbound;
    return !(is_outbound ? state_.outbound : state_.inbound).contains(newcomer.fingerprint);
  }));
  std::map<const KeyedSa*, Range> ranges;
  std::optional<uint64_t> iv_floor;
  for (const auto& [keyed, fingerprint, tunnel] : newcomers) {
    if (keyed->direction() == Direction::kInbound) continue;
    if (const auto ahead = ahead_.find(fingerprint); ahead != ahead_.end()) {
      writer_.wait(ahead_save_);
      ranges[keyed] = ahead_.extract(ahead).mapped();
      continue;
    }
    if (!iv_floor) iv_floor = wait_out_iv_floor();
    ranges[keyed] = first_range({fingerprint, keyed->sa().spec.esn}, *iv_floor);
  }
  if (iv_floor) flush();

  for (const auto& [keyed, receiver] : receivers_) note_progress(receiver);
  for (const auto& [keyed, fingerprint, tunnel] : newcomers) {
    if (keyed->direction() == Direction::kInbound) {
      Entry& saved = *state_.inbound.try_emplace(fingerprint).first;
      keyed->inbound().window.resume_after(saved.second);
      receivers_.emplace(keyed, Receiver{&keyed->inbound(), &saved});
      continue;
    }
    Entry& saved = *state_.outbound.find(fingerprint);
    const Range& range = ranges[keyed];
    OutboundSa& sa = keyed->outbound();
    sa.sequence.resume_after(range.after, range.iv);
    sa.path.resume_after(range.after);
    sa.sequence.grant_up_to(std::min(range.end, sa.sequence.max()));
    senders_.emplace(keyed, Sender{&sa, &saved, range.end, tunnel, range.after});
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
  if (senders_.erase(&sa) != 0 && !grants_.empty()) {
    std::erase_if(grants_, [&](const Grant& grant) { return grant.sa == &sa; });
  }
  const auto receiver = receivers_.find(&sa);
  if (receiver == receivers_.end()) return;
  note_progress(receiver->second);
  receivers_.erase(receiver);
}

void Reservations::reserve_more(const KeyedSa& sa, Instant now) {
  const auto found = senders_.find(&sa);
  if (found == senders_.end() || found->second.is_retired) return;
  Sender& sender = found->second;
  const SequenceCounter& sequence = sender.sa->sequence;
  const uint64_t last = sequence.last();
  const auto used = static_cast<double>(last - std::exchange(sender.sampled, last));
  const Duration time = now - std::exchange(sender.sampled_at, now);
  const double rate = used / std::max(in_seconds(time), 1e-3);
  const uint64_t step = std::clamp(static_cast<uint64_t>(rate * kSecondsReserved),
                                   min_step(sender.sa->spec.esn), kMaxStep);
  if (sender.reserved >= sequence.max() || sender.reserved - last > step / 4 * 3) return;
  const uint64_t end =
      last + std::min({step, sequence.max() - last, kMaxIv - sequence.iv_of(last)});
  if (end <= sender.reserved) return;
  sender.reserved = end;
  ahead_.erase(sender.saved->first);  // for its successor, which would now repeat these numbers
  raise(*sender.saved, end, sequence.iv_of(end));
  grants_.push_back({last_save_ + 1, &sa, end});
}

void Reservations::checkpoint(const KeyedSa& sa) {
  const auto receiver = receivers_.find(&sa);
  if (receiver != receivers_.end()) note_progress(receiver->second);
  const auto sender = senders_.find(&sa);
  if (sender == senders_.end() || !sender->second.sa->sequence.is_exhausted() ||
      std::exchange(sender->second.reported_exhausted, true)) {
    return;
  }
  spdlog::error(
      "tunnel \"{}\" has used all its sequence numbers and sends no more; give it new keys, and "
      "set esn = true at both ends",
      printable(sender->second.tunnel));
}

void Reservations::note_progress(const Receiver& receiver) {
  auto& [fingerprint, saved] = *receiver.saved;
  const uint64_t highest = receiver.sa->window.highest();
  if (highest > saved) changes_.inbound[fingerprint] = saved = highest;
}

void Reservations::submit() {
  last_save_ = writer_.submit(std::exchange(changes_, {}));
}

void Reservations::grant_saved() {
  for (const auto saved = writer_.saved(); !grants_.empty() && grants_.front().save <= saved;) {
    senders_.at(grants_.front().sa).sa->sequence.grant_up_to(grants_.front().up_to);
    grants_.pop_front();
  }
}

void Reservations::tick() {
  if (!changes_.empty()) submit();
  grant_saved();
  const std::optional<std::string> trouble = writer_.trouble();
  if (std::exchange(is_in_trouble_, trouble.has_value()) == trouble.has_value()) return;
  if (!trouble) return spdlog::info("the state is being saved again");
  spdlog::error(
      "{}; each tunnel stops sending when its reserved numbers run out, and what arrives meanwhile "
      "could be replayed once after a crash",
      *trouble);
}

void Reservations::flush() {
  submit();
  writer_.wait(last_save_);
  grant_saved();
}

void Reservations::finish() {
  for (const auto& [keyed, receiver] : receivers_) note_progress(receiver);
  for (const auto& [keyed, sender] : senders_) {
    if (sender.is_retired) continue;
    sender.saved->second = sender.sa->sequence.last();
    sender.sa->sequence.grant_up_to(std::min(sender.saved->second, sender.sa->sequence.max()));
  }
  grants_.clear();
  writer_.wait(writer_.submit_final(state_));
}

}  // namespace warpseal
