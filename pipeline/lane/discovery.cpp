#include "pipeline/lane/discovery.h"

#include "pipeline/io/vlan.h"
#include "pipeline/net/arp.h"
#include "pipeline/net/ndp.h"

namespace warpseal {
namespace {

using Claim = Neighbours::Claim;

// Half the usual time between a router's queries (RFC 2710 section 7.2), so none needs an answer.
constexpr Duration kMaxReportInterval = std::chrono::seconds(60);
constexpr unsigned kAnnouncements = 3;

}  // namespace

template <class Write>
void Discovery::send(Side side, const Link& link, size_t frame_bytes, const Write& write) {
  rte_mbuf* packet = context_.fabric.pool.allocate(frame_bytes);
  if (packet == nullptr) return;
  write(frame_of(packet), context_.interface(side).port.mac());
  context_.egress[side].transmitter().send_own(packet, link);
}

void Discovery::take_arp(rte_mbuf* packet, Arrival arrival) {
  const auto arp = Arp::parse(frame_of(packet));
  if (!arp || !is_unicast(arp->sender_mac)) {
    return context_.stats.drop(packet, arrival.side, Drop::kMalformed);
  }
  const bool to_us = link_of(arrival).owns(arp->target);
  context_.egress[arrival.side].neighbours().learn({arp->sender, arrival.link}, arp->sender_mac,
                                                   to_us ? Claim::kIntroduce : Claim::kChange,
                                                   context_.now);
  consume(packet, arrival, to_us && arp->operation == Arp::kReply);
  if (!arrival.from_port || !to_us || arp->operation != Arp::kRequest) return;
  send(arrival.side, link_of(arrival), Arp::kFrameBytes, [&](Bytes frame, const Mac& own) {
    Arp{Arp::kReply, own, arp->target, arp->sender_mac, arp->sender}.write(frame, arp->sender_mac);
  });
}

// RFC 4861 sections 7.2.3 to 7.2.5.
void Discovery::take_ndp(rte_mbuf* packet, Arrival arrival) {
  const auto message = ndp::Message::parse(ip_of(packet));
  if (!message) return context_.stats.drop(packet, arrival.side, Drop::kMalformed);
  const Mac sender = message->mac.value_or(ethernet::source(frame_of(packet)));
  Neighbours& neighbours = context_.egress[arrival.side].neighbours();
  if (message->type == ndp::kAdvertisement) {
    const Claim claim = message->overrides && message->mac ? Claim::kChange : Claim::kConfirm;
    neighbours.learn({message->target, arrival.link}, sender, claim, context_.now);
    return consume(packet, arrival, message->destination.is_unicast());
  }
  if (!link_of(arrival).owns(message->target)) {
    return context_.stats.drop(packet, arrival.side, Drop::kNotForUs);
  }
  if (message->mac) {
    neighbours.learn({message->source, arrival.link}, sender, Claim::kIntroduce, context_.now);
  }
  consume(packet, arrival, false);
  if (!arrival.from_port) return;
  // One without a source is from a host that is about to take our address.
  const bool has_source = message->source.is_unicast();
  send(arrival.side, link_of(arrival), ndp::kFrameBytes, [&](Bytes frame, const Mac& own) {
    const Address to = has_source ? message->source : ndp::kAllNodes;
    ndp::Message{ndp::kAdvertisement, message->target, to, message->target, own, has_source, true}
        .write(frame, has_source ? sender : ndp::mac_of_group(to));
  });
}

void Discovery::consume(rte_mbuf* packet, Arrival arrival, bool is_answer) {
  Shares& shares = shares_[arrival.side];
  const bool is_shared =
      arrival.from_port && (is_answer ? shares.answers : shares.others).take(context_.now);
  Stats::Accounts& accounts = context_.stats.sides[arrival.side];
  for (size_t lane = 0; is_shared && lane < context_.fabric.inboxes.lanes(); ++lane) {
    rte_mbuf* copy = lane == context_.lane ? nullptr : context_.fabric.pool.copy(packet);
    if (copy == nullptr) continue;
    TraceMark::of(copy) = 0;
    accounts.generated.add();
    context_.handoff[arrival.side].pass(copy, lane);
  }
  context_.stats.deliver_locally(packet, arrival.side);
}

void Discovery::note_new_addresses(const Snapshot& before) {
  for (const Side side : kSides) {
    const Interface& interface = context_.interface(side);
    std::vector<Address>& fresh = fresh_[side];
    std::erase_if(fresh, [&](const Address& address) { return !interface.owns(address); });
    for (const Link& link : interface.links) {
      for (const auto& [address, length] : link.addresses) {
        if (before.interfaces[side]->owns(address) || fresh.size() == fresh.capacity()) continue;
        fresh.push_back(address);
        announcements_left_ = kAnnouncements;
        next_announcement_ = next_report_ = context_.now;
      }
    }
  }
}

void Discovery::tick() {
  if (context_.lane != 0) return;
  if (announcements_left_ != 0 && context_.now >= next_announcement_) announce();
  if (context_.now >= next_report_) report_groups();
}

// RFC 5227 section 2.3; RFC 4861 section 7.2.6.
void Discovery::announce() {
  next_announcement_ = context_.now + limits::kNeighbourRetryInterval;
  --announcements_left_;
  for (const Side side : kSides) {
    for (const Link& link : context_.interface(side).links) {
      for (const Address& address : fresh_[side]) {
        if (!link.owns(address)) continue;
        const size_t bytes = address.is_ipv6 ? ndp::kFrameBytes : Arp::kFrameBytes;
        send(side, link, bytes, [&](Bytes frame, const Mac& own) {
          if (!address.is_ipv6) {
            return Arp{Arp::kRequest, own, address.ipv4(), Mac{}, address.ipv4()}.write(
                frame, kBroadcastMac);
          }
          ndp::Message{ndp::kAdvertisement, address, ndp::kAllNodes, address, own, false, true}
              .write(frame, ndp::mac_of_group(ndp::kAllNodes));
        });
      }
    }
    if (announcements_left_ == 0) fresh_[side].clear();
  }
}

// Often at first, since a link may come up after the daemon.
void Discovery::report_groups() {
  next_report_ = context_.now + report_interval_;
  report_interval_ = std::min(2 * report_interval_, kMaxReportInterval);
  for (const Side side : kSides) {
    for (const Link& link : context_.interface(side).links) {
      for (const Prefix& own : link.addresses) {
        if (!own.address.is_ipv6) continue;
        send(side, link, ndp::kFrameBytes, [&](Bytes frame, const Mac& mac) {
          ndp::write_listener_report(frame, mac, ndp::solicited_group_of(own.address));
        });
      }
    }
  }
}

}  // namespace warpseal
