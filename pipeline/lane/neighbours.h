#pragma once

#include <rte_hash.h>

#include <vector>

#include "pipeline/lane/transmitter.h"
#include "pipeline/stack/interface.h"

namespace warpseal {

// One lane's neighbour cache for one port (RFC 826; RFC 1122 section 2.3.2; RFC 4861 section 7). It
// holds a neighbour's packets, in order, until it answers, and checks old entries without stopping
// their traffic.
class Neighbours {
 public:
  struct Known {
    Mac mac{};
    const Link* link = nullptr;
  };
  // What a message from a neighbour may do to the cache; each includes those before it.
  enum class Claim : uint8_t { kConfirm, kChange, kIntroduce };

  Neighbours(const Interface& interface, Side side, const PacketPool& pool,
             Transmitter& transmitter, Stats& stats);

  // Sends an IP packet or holds it. Returns the neighbour if it is known.
  const Known* send(rte_mbuf* packet, const Neighbour& neighbour, Instant now);
  void transmit(rte_mbuf* packet, const Known& to);

  void learn(const Neighbour& neighbour, const Mac& mac, Claim claim, Instant now);

  // It has the same port and VLANs. What has been learnt is kept.
  void use(const Interface& interface);

  // Retries and expires a share of the entries; call it about once a millisecond.
  void tick(Instant now);
  void drop_held(Drop reason);

 private:
  enum class Status : uint8_t { kFree, kResolving, kKnown, kStatic };

  struct Entry {
    Neighbour neighbour;
    Known known;
    Status status = Status::kFree;
    bool used = false;  // since it last answered
    uint8_t requests = 0;
    uint16_t held = 0;
    Instant due;
    rte_mbuf* first_held = nullptr;  // chained through `next`
    rte_mbuf* last_held = nullptr;
  };

  void add_static();
  Entry* find(const Neighbour& neighbour);
  Entry* add(const Neighbour& neighbour, Status status);
  void remove(Entry& entry);
  void request(Entry& entry, Instant now);
  void hold(Entry& entry, rte_mbuf* packet);
  rte_mbuf* release_one(Entry& entry);

  const Interface* interface_;
  Side side_;
  const PacketPool& pool_;
  Transmitter& transmitter_;
  Stats& stats_;
  DpdkPointer<rte_hash, rte_hash_free> positions_;
  std::vector<Entry> entries_;  // by position
  size_t count_ = 0;
  size_t positions_used_ = 0;
  size_t next_to_visit_ = 0;
  size_t held_ = 0;
};

}  // namespace warpseal
