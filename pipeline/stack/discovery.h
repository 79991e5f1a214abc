#pragma once

#include "pipeline/stack/ip_output.h"

namespace warpseal {

// ARP and IPv6 neighbour discovery, for one lane. It learns from a copy of another lane's message,
// but does not answer it.
class NeighbourDiscovery {
 public:
  struct Result {
    Verdict verdict;
    bool is_answer = false;  // to a request of ours
  };

  NeighbourDiscovery(IpOutput& output, const PacketPool& pool)
      : output_(output), pool_(pool), ports_(output.topology().ports().size()) {
    new_addresses_.reserve(output.topology().ports().size() * limits::kPortAddresses);
  }

  // For an untagged frame.
  Result input_arp(ConstBytes frame, Arrival arrival, Instant now);
  Result input_nd(Bytes frame, Arrival arrival, Instant now);

  // When the lane has turned to a new topology.
  void note_new_addresses(const Topology& before, Instant now);
  // On one lane: tells neighbours of new addresses and of links that have come up, and switches
  // which solicitations to pass.
  void tick(Instant now);

 private:
  // A few repeats, since the first may be lost.
  struct Announcements {
    void begin(Instant now);
    bool take_one(Instant now);

    unsigned left = 0;
    Instant next;
  };
  struct PortState {
    std::optional<uint32_t> link_changes;
    Announcements announcements;
  };

  void announce_port(PortId port, Instant now);
  void announce(const Interface& interface, const Address& address);
  void report_groups(Instant now);
  template <class Write>
  void send(const Interface& interface, size_t frame_bytes, const Write& write);

  IpOutput& output_;
  const PacketPool& pool_;
  std::vector<PortState> ports_;
  std::vector<Neighbour> new_addresses_;
  Announcements of_new_addresses_;
  Instant next_report_;
  Duration report_interval_ = std::chrono::seconds(1);
};

}  // namespace warpseal
