#include "pipeline/lane/flow_cache.h"

namespace warpseal {

const FlowEntry* FlowCache::find(const Packet& packet) const {
  for (const FlowEntry& entry : std::span(packet.flow, kMaxProbes)) {
    if (entry.generation != generation_) break;
    if (matches(entry, packet)) return &entry;
  }
  return nullptr;
}

void FlowCache::insert(const Packet& packet, const FlowEntry& answer, const FlowMask& mask,
                       Instant now) {
  next_mask_.add(mask);
  if (next_mask_ != mask_) return expire_by(now);
  if (count_ == limits::kCachedFlows) return expire_by(now + limits::kFlowCacheRefresh);
  for (FlowEntry& entry : std::span(entries_ + (packet.flow - entries_), kMaxProbes)) {
    if (entry.generation == generation_) continue;
    entry = answer;
    entry.key = packet.key;
    entry.generation = generation_;
    ++count_;
    return;
  }
}

void FlowCache::reset(const FlowMask& mask, bool has_first_hits) {
  has_first_hits_ = has_first_hits;
  next_mask_ = mask;
  invalidate();
}

void FlowCache::invalidate() {
  if (++generation_ == UINT32_MAX) {
    std::ranges::fill(memory_.bytes(), 0);
    generation_ = 1;
  }
  first_hit_generation_ = has_first_hits_ ? generation_ : UINT32_MAX;
  count_ = 0;
  expires_ = Instant::max();
  mask_ = next_mask_;
  const auto top = [](int bits) { return bits <= 0 ? 0 : htobe64(UINT64_MAX << (64 - bits)); };
  for (const Direction direction : kDirections) {
    const auto [ipv4, ipv6] =
        direction == Direction::kOutbound ? mask_.local_bits : mask_.remote_bits;
    // Whether an IPv6 packet may leave its link depends on the first half of its source.
    masks_[direction] = {mask_.has_transport ? UINT64_MAX : 0, top(ipv4) | UINT64_MAX << 32,
                         top(ipv6 - 64)};
  }
}

}  // namespace warpseal
