#pragma once

#include <rte_hash.h>

#include <vector>

#include "pipeline/lane/transmitter.h"
#include "pipeline/port/interface.h"

namespace warpseal {

// One lane's ARP cache for one port (RFC 826; RFC 1122 section 2.3.2). It holds a neighbour's
// packets, in order, until it answers, and checks old entries without stopping their traffic.
class Neighbours {
 public:
  Neighbours(const Interface& interface, Side side, const PacketPool& pool,
             Transmitter& transmitter, Ledger& ledger);

  // Sends an IP packet or holds it. Returns the neighbour's MAC address if it is known.
  const Mac* send(rte_mbuf* packet, Ipv4 neighbour, Instant now);

  // From an ARP packet. An unknown sender is noted only if it spoke `to_us`.
  void learn(Ipv4 neighbour, const Mac& mac, bool to_us, Instant now);

  // Retries and expires a share of the entries; call it about once a millisecond.
  void tick(Instant now);
  void drop_held(Drop reason);

 private:
  enum class Status : uint8_t { kFree, kResolving, kKnown, kStatic };

  struct Entry {
    Ipv4 address;
    Mac mac{};
    Status status = Status::kFree;
    bool used = false;  // since it last answered
    uint8_t requests = 0;
    uint16_t held = 0;
    Instant due;
    rte_mbuf* first_held = nullptr;  // chained through `next`
    rte_mbuf* last_held = nullptr;
  };

  Entry* find(Ipv4 address);
  Entry* add(Ipv4 address, Status status);
  void remove(Entry& entry);
  void request(Entry& entry, Instant now);
  void hold(Entry& entry, rte_mbuf* packet);
  rte_mbuf* release_one(Entry& entry);
  void transmit(rte_mbuf* packet, const Mac& to);

  const Interface& interface_;
  Side side_;
  const PacketPool& pool_;
  Transmitter& transmitter_;
  Ledger& ledger_;
  DpdkPointer<rte_hash, rte_hash_free> positions_;
  std::vector<Entry> entries_;  // by position
  size_t count_ = 0;
  size_t positions_used_ = 0;
  size_t next_to_visit_ = 0;
  size_t held_ = 0;
};

}  // namespace warpseal
