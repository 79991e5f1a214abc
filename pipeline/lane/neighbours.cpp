#include "pipeline/lane/neighbours.h"

#include <utility>

#include "pipeline/net/arp.h"
#include "pipeline/port/word_hash.h"

namespace warpseal {
namespace {

constexpr size_t kVisitsPerTick = 256;

}  // namespace

Neighbours::Neighbours(const Interface& interface, Side side, const PacketPool& pool,
                       Transmitter& transmitter, Ledger& ledger)
    : interface_(interface),
      side_(side),
      pool_(pool),
      transmitter_(transmitter),
      ledger_(ledger),
      positions_(make_word_hash(limits::kNeighbours)),
      entries_(limits::kNeighbours) {
  for (const StaticNeighbour& neighbour : interface.neighbours) {
    if (Entry* entry = add(neighbour.address, Status::kStatic)) entry->mac = neighbour.mac;
  }
}

const Mac* Neighbours::send(rte_mbuf* packet, Ipv4 neighbour, Instant now) {
  Entry* entry = find(neighbour);
  if (entry != nullptr && entry->status != Status::kResolving) {
    entry->used = true;
    transmit(packet, entry->mac);
    return &entry->mac;
  }
  // Every request holds a packet, so the limit on held packets also limits broadcasts.
  const bool has_room = held_ < limits::kHeldPackets;
  if (entry == nullptr && has_room) {
    entry = add(neighbour, Status::kResolving);
    if (entry != nullptr) request(*entry, now);
  }
  if (entry != nullptr && has_room && entry->held < limits::kHeldPerNeighbour) {
    hold(*entry, packet);
  } else {
    ledger_.drop(packet, opposite(side_), Drop::kNoNeighbour);
  }
  return nullptr;
}

void Neighbours::learn(Ipv4 neighbour, const Mac& mac, bool to_us, Instant now) {
  if (!is_unicast(mac) || interface_.owns(neighbour) || !interface_.address_facing(neighbour))
    return;
  Entry* entry = find(neighbour);
  // Hosts that we never asked for get half the table, so that a flood cannot fill it.
  if (entry == nullptr && to_us && count_ < entries_.size() / 2) {
    entry = add(neighbour, Status::kKnown);
  }
  if (entry == nullptr || entry->status == Status::kStatic) return;
  entry->mac = mac;
  entry->status = Status::kKnown;
  entry->used = false;
  entry->requests = 0;
  entry->due = now + limits::kNeighbourLifetime;
  while (entry->held > 0) transmit(release_one(*entry), mac);
}

void Neighbours::tick(Instant now) {
  for (size_t visits = std::min(kVisitsPerTick, positions_used_); visits > 0; --visits) {
    next_to_visit_ = next_to_visit_ + 1 < positions_used_ ? next_to_visit_ + 1 : 0;
    Entry& entry = entries_[next_to_visit_];
    if (entry.status == Status::kFree || entry.status == Status::kStatic || now < entry.due)
      continue;
    const bool wanted = entry.used || entry.status == Status::kResolving;
    if (wanted && entry.requests < limits::kArpTries) {
      request(entry, now);
    } else {
      remove(entry);
    }
  }
}

void Neighbours::drop_held(Drop reason) {
  for (Entry& entry : entries_) {
    while (entry.held > 0) ledger_.drop(release_one(entry), opposite(side_), reason);
  }
}

Neighbours::Entry* Neighbours::find(Ipv4 address) {
  const int32_t position = rte_hash_lookup(positions_.get(), &address.bits);
  return position < 0 ? nullptr : &entries_[position];
}

Neighbours::Entry* Neighbours::add(Ipv4 address, Status status) {
  const int32_t position = rte_hash_add_key(positions_.get(), &address.bits);
  if (position < 0) return nullptr;
  ++count_;
  positions_used_ = std::max<size_t>(positions_used_, position + 1);
  Entry& entry = entries_[position];
  entry.address = address;
  entry.status = status;
  return &entry;
}

void Neighbours::remove(Entry& entry) {
  while (entry.held > 0) ledger_.drop(release_one(entry), opposite(side_), Drop::kNoNeighbour);
  rte_hash_del_key(positions_.get(), &entry.address.bits);
  --count_;
  entry = {};
}

void Neighbours::request(Entry& entry, Instant now) {
  ++entry.requests;
  entry.due = now + limits::kArpInterval;
  rte_mbuf* packet = pool_.allocate(Arp::kFrameBytes);
  if (packet == nullptr) return;
  // A known neighbour is asked directly first, and by broadcast in case it has moved.
  const bool direct = entry.status == Status::kKnown && entry.requests == 1;
  Arp{Arp::kRequest, interface_.port.mac(), interface_.source_towards(entry.address), Mac{},
      entry.address}
      .write(frame_of(packet), direct ? entry.mac : kBroadcastMac);
  ledger_.sides[side_].generated.add();
  transmitter_.send(packet);
}

void Neighbours::hold(Entry& entry, rte_mbuf* packet) {
  (entry.held == 0 ? entry.first_held : entry.last_held->next) = packet;
  entry.last_held = packet;
  ++entry.held;
  ++held_;
}

rte_mbuf* Neighbours::release_one(Entry& entry) {
  rte_mbuf* packet = entry.first_held;
  entry.first_held = std::exchange(packet->next, nullptr);
  --entry.held;
  --held_;
  return packet;
}

void Neighbours::transmit(rte_mbuf* packet, const Mac& to) {
  ethernet::write_header(frame_of(packet), to, interface_.port.mac(), ethernet::kTypeIpv4);
  transmitter_.send(packet);
}

}  // namespace warpseal
