#include "pipeline/stack/discovery.h"

#include <utility>

#include "pipeline/net/arp.h"
#include "pipeline/net/ndp.h"

namespace warpseal {
namespace {

using Update = Neighbours::Update;

// Half the usual time between a router's queries (RFC 2710 section 7.2), so none needs an answer.
constexpr Duration kMaxReportInterval = std::chrono::seconds(60);
constexpr unsigned kAnnouncements = 3;

}  // namespace

template <class Write>
void NeighbourDiscovery::send(const Interface& interface, size_t frame_bytes, const Write& write) {
  rte_mbuf* packet = pool_.allocate(frame_bytes);
  if (packet == nullptr) return;
  write(frame_of(packet), interface.mac);
  output_.queues()[interface.port].send_own(packet, interface);
}

NeighbourDiscovery::Result NeighbourDiscovery::input_arp(ConstBytes frame, Arrival arrival,
                                                         Instant now) {
  const auto arp = Arp::parse(frame);
  if (!arp || !is_unicast(arp->sender_mac)) return {Drop::kMalformed};
  const Interface& interface = output_.topology().interface(arrival.interface);
  const bool to_us = interface.link.owns(arp->target);
  output_.neighbours(interface.port)
      .learn({arp->sender, interface.id}, arp->sender_mac,
             to_us ? Update::kCreate : Update::kChange, now);
  if (arrival.origin == Origin::kLink && to_us && arp->operation == Arp::kRequest) {
    send(interface, Arp::kFrameBytes, [&](Bytes to, const Mac& own) {
      Arp{Arp::kReply, own, arp->target, arp->sender_mac, arp->sender}.write(to, arp->sender_mac);
    });
  }
  return {{}, to_us && arp->operation == Arp::kReply};
}

// RFC 4861 sections 7.2.3 to 7.2.5.
NeighbourDiscovery::Result NeighbourDiscovery::input_nd(Bytes frame, Arrival arrival, Instant now) {
  const auto message = ndp::Message::parse(IpPacket(frame.subspan(ethernet::kHeaderBytes)));
  if (!message) return {Drop::kMalformed};
  const Interface& interface = output_.topology().interface(arrival.interface);
  const Mac sender = message->mac.value_or(ethernet::source(frame));
  Neighbours& neighbours = output_.neighbours(interface.port);
  if (message->type == ndp::kAdvertisement) {
    const Update update = message->overrides && message->mac ? Update::kChange : Update::kConfirm;
    neighbours.learn({message->target, interface.id}, sender, update, now);
    return {{}, message->destination.is_unicast()};
  }
  if (!interface.link.owns(message->target)) return {Drop::kNotForUs};
  if (message->mac) neighbours.learn({message->source, interface.id}, sender, Update::kCreate, now);
  if (arrival.origin != Origin::kLink) return {};
  // One without a source is from a host that is about to take our address.
  const bool has_source = message->source.is_unicast();
  send(interface, ndp::kFrameBytes, [&](Bytes answer, const Mac& own) {
    const Address to = has_source ? message->source : ndp::kAllNodes;
    ndp::Message{ndp::kAdvertisement, message->target, to, message->target, own, has_source, true}
        .write(answer, has_source ? sender : ndp::mac_of_group(to));
  });
  return {};
}

void NeighbourDiscovery::note_new_addresses(const Topology& before, Instant now) {
  const Topology& topology = output_.topology();
  std::erase_if(new_addresses_, [&](const Neighbour& own) {
    return !topology.interface(own.link).link.owns(own.address);
  });
  for (const Interface& interface : topology.interfaces()) {
    for (const auto& [address, length] : interface.link.addresses) {
      if (before.interface(interface.id).link.owns(address)) continue;
      if (new_addresses_.size() == new_addresses_.capacity()) return;
      new_addresses_.push_back({address, interface.id});
      of_new_addresses_.begin(now);
      next_report_ = now;
    }
  }
}

void NeighbourDiscovery::Announcements::begin(Instant now) {
  left = kAnnouncements;
  next = now;
}

bool NeighbourDiscovery::Announcements::take_one(Instant now) {
  if (left == 0 || now < next) return false;
  --left;
  next = now + limits::kNeighbourRetryInterval;
  return true;
}

void NeighbourDiscovery::tick(Instant now) {
  for (size_t port = 0; port < ports_.size(); ++port) announce_port(port, now);
  if (of_new_addresses_.take_one(now)) {
    for (const auto& [address, link] : new_addresses_) {
      announce(output_.topology().interface(link), address);
    }
    if (of_new_addresses_.left == 0) new_addresses_.clear();
  }
  if (now >= next_report_) report_groups(now);
}

// Not the addresses that were added: while the link was down, a standby may have taken them over.
void NeighbourDiscovery::announce_port(PortId port, Instant now) {
  const Topology::PortInfo& info = output_.topology().ports()[port];
  PortState& state = ports_[port];
  const uint32_t changes = info.device.link_changes();
  if (std::exchange(state.link_changes, changes) != changes) {
    state.announcements.begin(now);
    next_report_ = now;
    if (changes != 0) {
      std::erase_if(new_addresses_, [&](const Neighbour& own) {
        return output_.topology().interface(own.link).port == port;
      });
    }
  }
  if (!state.announcements.take_one(now) || !info.announces) return;
  for (const Interface& interface : info.interfaces) {
    for (const auto& [address, length] : interface.link.addresses) {
      if (std::ranges::count(interface.link.added, address) == 0) announce(interface, address);
    }
  }
}

// RFC 5227 section 2.3; RFC 4861 section 7.2.6.
void NeighbourDiscovery::announce(const Interface& interface, const Address& address) {
  const size_t bytes = address.is_ipv6 ? ndp::kFrameBytes : Arp::kFrameBytes;
  send(interface, bytes, [&](Bytes frame, const Mac& own) {
    if (!address.is_ipv6) {
      return Arp{Arp::kRequest, own, address.ipv4(), {}, address.ipv4()}.write(frame,
                                                                               kBroadcastMac);
    }
    ndp::Message{ndp::kAdvertisement, address, ndp::kAllNodes, address, own, false, true}.write(
        frame, ndp::mac_of_group(ndp::kAllNodes));
  });
}

// Often at first, since a link may come up after the daemon.
void NeighbourDiscovery::report_groups(Instant now) {
  next_report_ = now + report_interval_;
  report_interval_ = std::min(2 * report_interval_, kMaxReportInterval);
  for (const Interface& interface : output_.topology().interfaces()) {
    for (const Prefix& own : interface.link.addresses) {
      if (!own.address.is_ipv6) continue;
      send(interface, ndp::kFrameBytes, [&](Bytes frame, const Mac& mac) {
        ndp::write_listener_report(frame, mac, ndp::solicited_group_of(own.address));
      });
    }
  }
}

}  // namespace warpseal
