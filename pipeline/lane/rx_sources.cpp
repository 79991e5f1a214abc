#include "pipeline/lane/rx_sources.h"

#include <utility>

namespace warpseal {
namespace {

constexpr size_t kCongestionToMove = 512;
constexpr std::chrono::milliseconds kTimeToMove{2};  // longer than the catching up after a stall
constexpr std::chrono::seconds kQuietTime{1};
constexpr std::chrono::milliseconds kOverloadTime{10};

}  // namespace

RxSources::RxSources(uint32_t lane, const Topology& topology, Handoff& inbound_handoff)
    : lane_(lane), handoff_(inbound_handoff), sources_{{Source{}}, {Source{}}} {
  size_t most_inbound = 1;
  PortId id = 0;
  for (const Topology::PortInfo& port : topology.ports()) {
    for (uint16_t queue = 0; queue < port.device.receive_queues(); ++queue) {
      if (port.role == Role::kCipher) ++most_inbound;
      if (home_of(queue, port.role) != lane) continue;
      sources_[direction_from(port.role)].push_back({id, queue, port.has_both_roles});
    }
    ++id;
  }
  sources_.inbound.reserve(most_inbound);
}

void RxSources::note_burst(Source& source, size_t frames, bool is_full, Instant now) {
  const bool is_for_one_lane = std::exchange(votes_, 0) >= frames * 3 / 4 + 1;
  if (is_full) source.last_busy = now;
  source.full_since = is_full ? std::min(source.full_since, now) : Instant::max();
  if (!is_full || !is_for_one_lane) {
    source.congestion -= std::min(source.congestion, 4 * std::max(frames, limits::kBurst));
  } else {
    if (std::exchange(source.owner, majority_) != majority_) source.congestion = 0;
    if (source.congestion == 0) source.congested_since = now;
    source.congestion = std::min(source.congestion + frames, 16 * kCongestionToMove);
  }
}

bool RxSources::adopt(Instant now) {
  const size_t before = sources_.inbound.size();
  while (const auto message = handoff_.take_message()) {
    if (has_stopped_) continue;
    sources_.inbound.push_back({.port = static_cast<PortId>(*message >> 32),
                                .queue = static_cast<uint16_t>(*message >> 16),
                                .last_busy = now});
  }
  return sources_.inbound.size() != before;
}

// An overflowing queue loses packets of every kind. Its own lane can drop just the busy SA's.
bool RxSources::should_return(const Source& source, Instant now) const {
  const bool overflows =
      now - kOverloadTime >= source.full_since && now - kOverloadTime < last_mixed_;
  return source.port && home_of(source.queue, Role::kCipher) != lane_ &&
         (overflows || now >= source.last_busy + kQuietTime);
}

bool RxSources::has_queue_to_return(Instant now) const {
  return std::ranges::any_of(sources_.inbound,
                             [&](const Source& source) { return should_return(source, now); });
}

// The message follows the queue's earlier packets, and all others are in their owners' rings. So
// the packets stay in order. An owner that leaves a backlog would not poll the queue any faster.
void RxSources::migrate(Instant now) {
  handoff_.flush();
  if (!handoff_.is_flushed()) return;
  std::erase_if(sources_.inbound, [&](const Source& source) {
    if (!source.port || source.has_both_roles) return false;
    const bool is_needed = source.congestion >= kCongestionToMove &&
                           now >= source.congested_since + kTimeToMove &&
                           now < source.last_busy + kTimeToMove &&
                           handoff_.ring_depth_of(source.owner) < kCongestionToMove / 2;
    const size_t to = is_needed                    ? source.owner
                      : should_return(source, now) ? home_of(source.queue, Role::kCipher)
                                                   : lane_;
    const Handoff::Message message =
        uint64_t{*source.port} << 32 | uint64_t{source.queue} << 16 | 1;
    return to != lane_ && handoff_.send(message, to, Handoff::Share{Handoff::kOwnShare});
  });
}

void RxSources::stop() {
  for (const Direction direction : kDirections) sources_[direction].resize(1);
  has_stopped_ = true;
}

}  // namespace warpseal
