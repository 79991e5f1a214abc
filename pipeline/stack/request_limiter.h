#pragma once

#include "common/limits.h"
#include "pipeline/net/ip.h"
#include "pipeline/stack/fair_share.h"
#include "pipeline/stack/link.h"

namespace warpseal {

// Decides which unknown neighbours are asked for. Each gets one request a second, so the limit on
// their number also limits broadcasts. The places are shared between the packets' sources, and a
// source has separate shares for new, repeated and unanswered addresses. So neither a sweep nor
// dead hosts can take the place of a live host.
class RequestLimiter {
 public:
  using Share = uint16_t;

  // For a packet to a neighbour that has no entry.
  std::optional<Share> admit(const Neighbour& neighbour, const IpPacket& packet, Instant now);
  void release(Share share) { places_.release(share); }
  void note_unanswered(const Neighbour& neighbour, Instant now);

 private:
  enum class History : uint8_t { kNew, kRefused, kUnanswered };
  struct Recent {
    uint32_t hash = 0;
    History history = History::kNew;
    Instant expires;
  };

  Recent& recent(const Neighbour& neighbour, Instant now);

  FairShare places_{limits::kUnresolvedNeighbours};
  std::vector<Recent> recent_{limits::kNeighbours};
};

}  // namespace warpseal
