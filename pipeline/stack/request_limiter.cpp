#include "pipeline/stack/request_limiter.h"

namespace warpseal {
namespace {

// Longer than a host waits before it tries again, and shorter than one round of a sweep.
constexpr std::chrono::seconds kHistoryLifetime{3};
constexpr size_t kHistories = 3;
constexpr size_t kBucketSize = 8;

uint32_t mix(uint64_t value) {
  return static_cast<uint32_t>((value ^ value >> 32) * 0x9e3779b97f4a7c15 >> 32);
}

}  // namespace

std::optional<RequestLimiter::Share> RequestLimiter::admit(const Neighbour& neighbour,
                                                           const IpPacket& packet, Instant now) {
  Recent& known = recent(neighbour, now);
  const size_t source =
      mix(packet.source().hash() + packet.next_layer().protocol) % (FairShare::kUsers / kHistories);
  const auto share = static_cast<Share>(source * kHistories + static_cast<size_t>(known.history));
  if (places_.take(share)) return share;
  known.history = std::max(known.history, History::kRefused);
  known.expires = now + kHistoryLifetime;
  return std::nullopt;
}

void RequestLimiter::note_unanswered(const Neighbour& neighbour, Instant now) {
  Recent& known = recent(neighbour, now);
  known.history = History::kUnanswered;
  known.expires = now + kHistoryLifetime;
}

// An address that is not there replaces the oldest of its bucket.
RequestLimiter::Recent& RequestLimiter::recent(const Neighbour& neighbour, Instant now) {
  const uint32_t hash = mix(neighbour.address.hash() + neighbour.link);
  const auto bucket =
      std::span(recent_).subspan(hash % (recent_.size() / kBucketSize) * kBucketSize, kBucketSize);
  const auto found = std::ranges::find_if(
      bucket, [&](const Recent& one) { return one.hash == hash && now < one.expires; });
  if (found != bucket.end()) return *found;
  return *std::ranges::min_element(bucket, {}, &Recent::expires) = {hash, History::kNew, now};
}

}  // namespace warpseal
