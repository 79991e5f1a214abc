#pragma once

#include "common/hash_table.h"
#include "pipeline/stack/request_limiter.h"
#include "pipeline/stack/tx_queue.h"

namespace warpseal {

// One lane's neighbour cache for one port (RFC 826; RFC 1122 section 2.3.2; RFC 4861 section 7). It
// holds a neighbour's packets, in order, until it answers, and checks old entries without stopping
// their traffic.
class Neighbours {
 public:
  // What a message from a neighbour may do to the cache; each includes those before it.
  enum class Update : uint8_t { kConfirm, kChange, kCreate };

  Neighbours(const Topology& topology, PortId port, const PacketPool& pool, TxQueue& queue,
             Accounting& stats);

  // Null until the neighbour is known. It follows the neighbour's MAC address, and is valid until
  // use(), or until tick() says otherwise.
  Adjacency* find_adjacency(const Neighbour& neighbour);
  // Sends an IP packet or holds it.
  void send(rte_mbuf* packet, const Neighbour& neighbour, Instant now);
  void solicit(const Neighbour& neighbour, const IpPacket& packet, Instant now) {
    if (queue_.is_link_up() && find(neighbour) == nullptr) begin_resolving(neighbour, packet, now);
  }
  void transmit(rte_mbuf* packet, Adjacency to);
  void learn(const Neighbour& neighbour, const Mac& mac, Update update, Instant now);

  // What has been learned is kept.
  void use(const Topology& topology);
  // Retries and expires a share of the entries; call it about once a millisecond. Says whether an
  // adjacency has ended.
  bool tick(Instant now);
  // It also gives up on the neighbours that they were for.
  void drop_held(Drop reason);

 private:
  enum class Status : uint8_t { kFree, kResolving, kKnown, kStatic };

  struct alignas(32) Entry {
    Adjacency adjacency;
    Neighbour neighbour;
    Status status = Status::kFree;
    uint8_t requests = 0;
    uint16_t held = 0;
    RequestLimiter::Share share = 0;  // while it is resolving
    Instant due;
    rte_mbuf* first_held = nullptr;  // chained through `next`
    rte_mbuf* last_held = nullptr;
  };

  void add_static();
  Entry* find(const Neighbour& neighbour);
  Entry* add(const Neighbour& neighbour, Status status);
  Entry* begin_resolving(const Neighbour& neighbour, const IpPacket& packet, Instant now);
  bool may_hold(const Entry& entry) const;
  void resolve(Entry& entry, Status status, const Mac& mac);
  bool may_purge(Instant now);
  bool is_crowded() const;
  void remove(Entry& entry);
  void request(Entry& entry, Instant now);
  void hold(Entry& entry, rte_mbuf* packet);
  rte_mbuf* release_one(Entry& entry);
  void drop(rte_mbuf* packet, const Neighbour& neighbour, Drop reason);

  const Topology* topology_;
  PortId port_;
  const PacketPool& pool_;
  TxQueue& queue_;
  Accounting& stats_;
  DpdkPointer<rte_hash, rte_hash_free> positions_;
  std::vector<Entry> entries_;  // by position
  size_t count_ = 0;
  size_t positions_used_ = 0;
  size_t next_to_visit_ = 0;
  RequestLimiter requests_;
  size_t held_ = 0;  // besides the first of each entry
  size_t purge_visits_ = 0;
  Instant next_purge_;
  size_t eviction_visits_ = 0;
  Instant next_eviction_;
};

}  // namespace warpseal
