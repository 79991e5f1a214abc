#pragma once

#include "common/rate_limit.h"
#include "pipeline/lane/context.h"

namespace warpseal {

// Answers ARP and neighbour solicitations, and has every lane learn from them: the lane that got a
// packet `from_port` answers it, and copies it to the others. Each method takes the packet.
class Discovery {
 public:
  struct Arrival {
    Side side;
    LinkIndex link;
    bool from_port;
  };

  explicit Discovery(LaneContext& context) : context_(context) {
    for (const Side side : kSides) fresh_[side].reserve(limits::kPortAddresses);
  }

  void take_arp(rte_mbuf* packet, Arrival arrival);
  void take_ndp(rte_mbuf* packet, Arrival arrival);
  // When the lane has turned to new tables.
  void note_new_addresses(const Snapshot& before);
  // Tells neighbours of new addresses, and switches which solicitations to pass.
  void tick();

 private:
  // For what it copies to the other lanes. Answers have their own, so that a storm of broadcasts
  // keeps none from the lane that waits for it.
  struct Shares {
    RateLimit answers{limits::kSharedNeighbourMessagesPerSecond, limits::kHeldPackets};
    RateLimit others{limits::kSharedNeighbourMessagesPerSecond, limits::kBacklogPause};
  };

  const Link& link_of(Arrival arrival) const {
    return context_.interface(arrival.side).links[arrival.link];
  }
  void announce();
  void report_groups();
  void consume(rte_mbuf* packet, Arrival arrival, bool is_answer);
  template <class Write>
  void send(Side side, const Link& link, size_t frame_bytes, const Write& write);

  LaneContext& context_;
  BySide<Shares> shares_;
  BySide<std::vector<Address>> fresh_;
  unsigned announcements_left_ = 0;
  Instant next_announcement_;
  Instant next_report_;
  Duration report_interval_ = std::chrono::seconds(1);
};

}  // namespace warpseal
