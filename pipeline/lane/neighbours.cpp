#include "pipeline/lane/neighbours.h"

#include <utility>

#include "common/hash_table.h"
#include "pipeline/io/vlan.h"
#include "pipeline/net/arp.h"
#include "pipeline/net/ndp.h"

namespace warpseal {
namespace {

constexpr size_t kVisitsPerTick = 256;

using NeighbourKey = std::array<uint8_t, 20>;

NeighbourKey key_of(const Neighbour& neighbour) {
  NeighbourKey key{neighbour.address.is_ipv6};
  store_native(&key[2], neighbour.link);
  neighbour.address.write(&key[4]);
  return key;
}

}  // namespace

Neighbours::Neighbours(const Interface& interface, Side side, const PacketPool& pool,
                       Transmitter& transmitter, Stats& stats)
    : interface_(&interface),
      side_(side),
      pool_(pool),
      transmitter_(transmitter),
      stats_(stats),
      positions_(make_hash_table(limits::kNeighbours, sizeof(NeighbourKey))),
      entries_(limits::kNeighbours) {
  add_static();
}

void Neighbours::use(const Interface& interface) {
  const bool has_same_static = interface.neighbours == interface_->neighbours;
  interface_ = &interface;
  for (Entry& entry : std::span(entries_).first(positions_used_)) {
    if (entry.status == Status::kFree) continue;
    entry.known.link = &interface.links[entry.neighbour.link];
    if (entry.status == Status::kStatic && !has_same_static) remove(entry);
  }
  if (!has_same_static) add_static();
}

void Neighbours::add_static() {
  for (const auto& [address, mac, link] : interface_->neighbours) {
    Entry* entry = find({address, link});
    if (entry == nullptr) entry = add({address, link}, Status::kStatic);
    if (entry == nullptr) continue;
    entry->status = Status::kStatic;
    entry->known.mac = mac;
    while (entry->held > 0) transmit(release_one(*entry), entry->known);
  }
}

const Neighbours::Known* Neighbours::send(rte_mbuf* packet, const Neighbour& neighbour,
                                          Instant now) {
  Entry* entry = find(neighbour);
  if (entry != nullptr && entry->status != Status::kResolving) {
    entry->used = true;
    transmit(packet, entry->known);
    return &entry->known;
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
    stats_.drop(packet, opposite(side_), Drop::kNoNeighbour);
  }
  return nullptr;
}

void Neighbours::learn(const Neighbour& neighbour, const Mac& mac, Claim claim, Instant now) {
  const Link& link = interface_->links[neighbour.link];
  if (!is_unicast(mac) || link.owns(neighbour.address) || !link.reaches(neighbour.address)) return;
  Entry* entry = find(neighbour);
  // Hosts that we never asked for get half the table, so that a flood cannot fill it.
  if (entry == nullptr && claim == Claim::kIntroduce && count_ < entries_.size() / 2) {
    entry = add(neighbour, Status::kKnown);
  }
  if (entry == nullptr || entry->status == Status::kStatic) return;
  if (entry->status == Status::kKnown && claim == Claim::kConfirm && mac != entry->known.mac)
    return;
  entry->known.mac = mac;
  entry->status = Status::kKnown;
  entry->used = false;
  entry->requests = 0;
  entry->due = now + limits::kNeighbourLifetime;
  while (entry->held > 0) transmit(release_one(*entry), entry->known);
}

void Neighbours::tick(Instant now) {
  for (size_t visits = std::min(kVisitsPerTick, positions_used_); visits > 0; --visits) {
    next_to_visit_ = next_to_visit_ + 1 < positions_used_ ? next_to_visit_ + 1 : 0;
    Entry& entry = entries_[next_to_visit_];
    if (entry.status == Status::kFree || entry.status == Status::kStatic || now < entry.due)
      continue;
    const bool wanted = entry.used || entry.status == Status::kResolving;
    if (wanted && entry.requests < limits::kNeighbourTries) {
      request(entry, now);
    } else {
      remove(entry);
    }
  }
}

void Neighbours::drop_held(Drop reason) {
  for (Entry& entry : entries_) {
    while (entry.held > 0) stats_.drop(release_one(entry), opposite(side_), reason);
  }
}

Neighbours::Entry* Neighbours::find(const Neighbour& neighbour) {
  const int32_t position = rte_hash_lookup(positions_.get(), key_of(neighbour).data());
  return position < 0 ? nullptr : &entries_[position];
}

Neighbours::Entry* Neighbours::add(const Neighbour& neighbour, Status status) {
  const int32_t position = rte_hash_add_key(positions_.get(), key_of(neighbour).data());
  if (position < 0) return nullptr;
  ++count_;
  positions_used_ = std::max<size_t>(positions_used_, position + 1);
  Entry& entry = entries_[position];
  entry.neighbour = neighbour;
  entry.known.link = &interface_->links[neighbour.link];
  entry.status = status;
  return &entry;
}

void Neighbours::remove(Entry& entry) {
  while (entry.held > 0) stats_.drop(release_one(entry), opposite(side_), Drop::kNoNeighbour);
  rte_hash_del_key(positions_.get(), key_of(entry.neighbour).data());
  --count_;
  entry = {};
}

void Neighbours::request(Entry& entry, Instant now) {
  ++entry.requests;
  entry.due = now + limits::kNeighbourRetryInterval;
  const auto& [target, link] = entry.neighbour;
  const auto source = interface_->source_on(link, target);
  if (!source) return;
  rte_mbuf* packet = pool_.allocate(target.is_ipv6 ? ndp::kFrameBytes : Arp::kFrameBytes);
  if (packet == nullptr) return;
  // A known neighbour is asked directly first, and then all are, in case it has moved.
  const bool direct = entry.status == Status::kKnown && entry.requests == 1;
  const Mac& own = interface_->port.mac();
  if (target.is_ipv6) {
    const Address group = ndp::solicited_group_of(target);
    ndp::Message{ndp::kSolicitation, *source, direct ? target : group, target, own}.write(
        frame_of(packet), direct ? entry.known.mac : ndp::mac_of_group(group));
  } else {
    Arp{Arp::kRequest, own, source->ipv4(), Mac{}, target.ipv4()}.write(
        frame_of(packet), direct ? entry.known.mac : kBroadcastMac);
  }
  transmitter_.send_own(packet, *entry.known.link);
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

void Neighbours::transmit(rte_mbuf* packet, const Known& to) {
  ethernet::write_header(frame_of(packet), to.mac, interface_->port.mac(),
                         ethernet::type_of_ip(ip_of(packet).is_ipv6()));
  push_tags(packet, *to.link);
  transmitter_.send(packet);
}

}  // namespace warpseal
