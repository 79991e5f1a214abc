#include "pipeline/stack/neighbours.h"

#include <utility>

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

Neighbours::Neighbours(const Topology& topology, PortId port, const PacketPool& pool,
                       TxQueue& queue, Accounting& stats)
    : topology_(&topology),
      port_(port),
      pool_(pool),
      queue_(queue),
      stats_(stats),
      positions_(make_hash_table(limits::kNeighbours, sizeof(NeighbourKey))),
      entries_(limits::kNeighbours) {
  add_static();
}

void Neighbours::use(const Topology& topology) {
  const bool has_same_static =
      topology.ports()[port_].neighbours == topology_->ports()[port_].neighbours;
  topology_ = &topology;
  for (Entry& entry : std::span(entries_).first(positions_used_)) {
    if (entry.status == Status::kStatic && !has_same_static) remove(entry);
    if (entry.status < Status::kKnown) continue;
    const bool was_used = entry.adjacency.is_used;
    resolve(entry, entry.status, entry.adjacency.mac());  // the tags' types may have changed
    entry.adjacency.is_used = was_used;
  }
  if (!has_same_static) add_static();
}

void Neighbours::add_static() {
  for (const auto& [address, mac, link] : topology_->ports()[port_].neighbours) {
    Entry* entry = find({address, link});
    if (entry == nullptr) entry = add({address, link}, Status::kStatic);
    if (entry != nullptr) resolve(*entry, Status::kStatic, mac);
  }
}

Adjacency* Neighbours::find_adjacency(const Neighbour& neighbour) {
  Entry* entry = find(neighbour);
  return entry != nullptr && entry->status != Status::kResolving ? &entry->adjacency : nullptr;
}

void Neighbours::send(rte_mbuf* packet, const Neighbour& neighbour, Instant now) {
  Entry* entry = find(neighbour);
  if (entry != nullptr && entry->status != Status::kResolving) {
    entry->adjacency.is_used = true;
    return transmit(packet, entry->adjacency);
  }
  if (!queue_.is_link_up()) return drop(packet, neighbour, Drop::kLinkDown);
  if (entry == nullptr) entry = begin_resolving(neighbour, ip_of(packet), now);
  if (entry != nullptr && may_hold(*entry)) {
    hold(*entry, packet);
  } else {
    drop(packet, neighbour, Drop::kNoNeighbour);
  }
}

Neighbours::Entry* Neighbours::begin_resolving(const Neighbour& neighbour, const IpPacket& packet,
                                               Instant now) {
  const auto share = requests_.admit(neighbour, packet, now);
  if (!share) return nullptr;
  Entry* entry = add(neighbour, Status::kResolving);
  if (entry == nullptr) {
    requests_.release(*share);
    return nullptr;
  }
  entry->share = *share;
  request(*entry, now);
  return entry;
}

// As in FairShare, so that dead neighbours leave room for the others.
bool Neighbours::may_hold(const Entry& entry) const {
  return entry.held == 0 ||
         entry.held < std::min(limits::kHeldPerNeighbour, limits::kHeldPackets - held_);
}

void Neighbours::transmit(rte_mbuf* packet, Adjacency to) {
  const IpPacket ip = ip_of(packet);
  to.write(packet, ip.bytes(), ethernet::type_of_ip(ip.is_ipv6()));
  queue_.send(packet);
}

void Neighbours::learn(const Neighbour& neighbour, const Mac& mac, Update update, Instant now) {
  const Link& link = topology_->interface(neighbour.link).link;
  if (!is_unicast(mac) || link.owns(neighbour.address) || !link.reaches(neighbour.address)) return;
  Entry* entry = find(neighbour);
  // Hosts that we never asked for get half the table, so that a flood cannot fill it.
  if (entry == nullptr && update == Update::kCreate && count_ < entries_.size() / 2) {
    entry = add(neighbour, Status::kKnown);
  }
  if (entry == nullptr || entry->status == Status::kStatic) return;
  if (entry->status == Status::kKnown && update == Update::kConfirm &&
      mac != entry->adjacency.mac()) {
    return;
  }
  entry->requests = 0;
  entry->due = now + limits::kNeighbourLifetime;
  resolve(*entry, Status::kKnown, mac);
}

void Neighbours::resolve(Entry& entry, Status status, const Mac& mac) {
  if (entry.status == Status::kResolving) requests_.release(entry.share);
  entry.status = status;
  entry.adjacency = {topology_->interface(entry.neighbour.link), mac};
  while (entry.held > 0) transmit(release_one(entry), entry.adjacency);
}

bool Neighbours::tick(Instant now) {
  if (is_crowded() && now >= next_eviction_) {
    next_eviction_ = now + limits::kNeighbourRetryInterval;
    eviction_visits_ = positions_used_;
  }
  bool has_ended = false;
  for (size_t visits = std::min(kVisitsPerTick, positions_used_); visits > 0; --visits) {
    if (purge_visits_ != 0) --purge_visits_;
    next_to_visit_ = next_to_visit_ + 1 < positions_used_ ? next_to_visit_ + 1 : 0;
    Entry& entry = entries_[next_to_visit_];
    if (eviction_visits_ != 0) {
      --eviction_visits_;
      if (entry.status == Status::kKnown && !entry.adjacency.is_used) {
        has_ended = true;
        remove(entry);
      }
    }
    if (entry.status == Status::kFree || entry.status == Status::kStatic || now < entry.due)
      continue;
    const bool wanted = entry.adjacency.is_used || entry.status == Status::kResolving;
    if (wanted && entry.requests < limits::kNeighbourTries) {
      request(entry, now);
    } else if (wanted || may_purge(now)) {
      has_ended |= entry.status == Status::kKnown;
      if (entry.status == Status::kResolving) requests_.note_unanswered(entry.neighbour, now);
      remove(entry);
    }
  }
  return has_ended;
}

// Idle entries go together, in one round of the table, since each removal empties the flow cache.
bool Neighbours::may_purge(Instant now) {
  if (now >= next_purge_) {
    next_purge_ = now + limits::kNeighbourLifetime;
    purge_visits_ = positions_used_;
  }
  return purge_visits_ != 0;
}

// As after a sweep that a proxy has answered. Idle entries then go before they are due.
bool Neighbours::is_crowded() const {
  return count_ >= entries_.size() / 4 * 3;
}

void Neighbours::drop_held(Drop reason) {
  for (Entry& entry : std::span(entries_).first(positions_used_)) {
    while (entry.held > 0) drop(release_one(entry), entry.neighbour, reason);
    if (entry.status == Status::kResolving) remove(entry);
  }
}

void Neighbours::drop(rte_mbuf* packet, const Neighbour& neighbour, Drop reason) {
  stats_.drop(packet, direction_towards(topology_->interface(neighbour.link).role), reason);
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
  entry.status = status;
  return &entry;
}

void Neighbours::remove(Entry& entry) {
  while (entry.held > 0) drop(release_one(entry), entry.neighbour, Drop::kNoNeighbour);
  if (entry.status == Status::kResolving) requests_.release(entry.share);
  rte_hash_del_key(positions_.get(), key_of(entry.neighbour).data());
  --count_;
  entry = {};
}

void Neighbours::request(Entry& entry, Instant now) {
  ++entry.requests;
  entry.due = now + limits::kNeighbourRetryInterval;
  const auto& [target, link] = entry.neighbour;
  const Interface& interface = topology_->interface(link);
  const auto source = topology_->vrf(interface.vrf).source_on(interface, target);
  if (!source) return;
  rte_mbuf* packet = pool_.allocate(target.is_ipv6 ? ndp::kFrameBytes : Arp::kFrameBytes);
  if (packet == nullptr) return;
  // A known neighbour is asked directly first, and then all are, in case it has moved.
  const bool direct = entry.status == Status::kKnown && entry.requests == 1;
  const Mac& own = interface.mac;
  if (target.is_ipv6) {
    const Address group = ndp::solicited_group_of(target);
    ndp::Message{ndp::kSolicitation, *source, direct ? target : group, target, own}.write(
        frame_of(packet), direct ? entry.adjacency.mac() : ndp::mac_of_group(group));
  } else {
    Arp{Arp::kRequest, own, source->ipv4(), Mac{}, target.ipv4()}.write(
        frame_of(packet), direct ? entry.adjacency.mac() : kBroadcastMac);
  }
  queue_.send_own(packet, interface);
}

void Neighbours::hold(Entry& entry, rte_mbuf* packet) {
  (entry.held == 0 ? entry.first_held : entry.last_held->next) = packet;
  entry.last_held = packet;
  if (entry.held++ != 0) ++held_;
}

rte_mbuf* Neighbours::release_one(Entry& entry) {
  rte_mbuf* packet = entry.first_held;
  entry.first_held = std::exchange(packet->next, nullptr);
  if (--entry.held != 0) --held_;
  return packet;
}

}  // namespace warpseal
