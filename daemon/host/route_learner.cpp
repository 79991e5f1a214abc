#include "daemon/host/route_learner.h"

#include <linux/nexthop.h>
#include <net/if.h>
#include <spdlog/spdlog.h>

#include <utility>

namespace warpseal::host {
namespace {

constexpr std::chrono::milliseconds kWorkTime{2};
constexpr std::chrono::milliseconds kMinDumpInterval{10};
constexpr int kSocketBytes = 16 << 20;  // some 40,000 changes
constexpr size_t kSweptAtOnce = 1024;

RouteTable::Rank rank_of(uint32_t metric) {
  return {metric, RouteSource::kLinux};
}

const LinuxTarget& target_of(const RouteTable::Entry& entry) {
  return static_cast<const LinuxPaths::List&>(*entry.paths).target;
}

// A message about one hop of several has no weight.
std::vector<LinuxHop> without(std::vector<LinuxHop> hops, std::span<const LinuxHop> others) {
  std::erase_if(hops, [&](const LinuxHop& hop) {
    return std::ranges::any_of(others, [&](const LinuxHop& other) {
      return other.interface == hop.interface && other.gateway == hop.gateway;
    });
  });
  return hops;
}

}  // namespace

RouteLearner::RouteLearner(Gateway& gateway, ControlCounters& counters)
    : gateway_(gateway),
      counters_(counters),
      socket_({RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE,
               RTNLGRP_NEXTHOP}) {
  socket_.enlarge(kSocketBytes);
  socket_.filter_dumps();
  for (size_t i = 0; i < gateway.vrfs().size(); ++i) {
    if (const auto table = gateway.vrfs()[i].table)
      by_table_.emplace(*table, static_cast<VrfId>(i));
  }
}

void RouteLearner::use(const LinuxInterfaces& interfaces) {
  wants_dump_ |= paths_.use(interfaces);
  wants_dump_ |= limit_ != gateway_.max_learnt_routes();
  limit_ = gateway_.max_learnt_routes();
}

Instant RouteLearner::next_work() const {
  if (phase_ == Phase::kSweep) return {};
  return phase_ == Phase::kIdle && wants_dump_ ? next_dump_ : Instant::max();
}

void RouteLearner::work(Instant now) {
  using enum NetlinkSocket::Read;
  for (const Instant end = now + kWorkTime; now < end; now = Clock::now()) {
    const auto outcome = socket_.read([this](const nlmsghdr& message) { handle(message); });
    if (outcome == kOverrun) {
      spdlog::debug(
          "Linux changed routes faster than they could be read, so all will be read again");
      wants_dump_ = true;
      is_dump_exact_ = false;
    } else if (outcome == kNothing && phase_ == Phase::kSweep) {
      sweep_some();
    } else if (outcome == kNothing) {
      if (phase_ == Phase::kIdle && wants_dump_ && now >= next_dump_) begin_dump(now);
      break;
    }
  }
  wants_dump_ |= paths_.refresh();
  if (has_refused_ && limit_ && count_ <= *limit_ - *limit_ / 10 - 1) {
    has_refused_ = false;
    wants_dump_ = true;
  }
}

void RouteLearner::begin_dump(Instant now) {
  nlmsghdr& request = socket_.begin(RTM_GETNEXTHOP, NLM_F_DUMP);
  add_header<nhmsg>(request);
  socket_.send(request, "list Linux's next hops");
  paths_.begin_dump();
  phase_ = Phase::kNextHops;
  wants_dump_ = false;
  dump_began_ = now;
  counters_.route_dumps.add();
}

// Table by table: to list its local table, Linux would walk the whole main one in a single call.
void RouteLearner::continue_dump() {
  if (phase_ == Phase::kNextHops) {
    paths_.end_dump();
    paths_.refresh();
    phase_ = Phase::kRoutes;
    ++dumps_;
    is_dump_exact_ = true;
    shadowed_.clear();
    for (const auto& [table, vrf] : by_table_) to_dump_.insert({{table, false}, {table, true}});
  }
  if (to_dump_.empty()) {
    phase_ = Phase::kSweep;
    sweep_vrf_ = 0;
    changed_.clear();
    return;
  }
  const auto [table, is_ipv6] = to_dump_.extract(to_dump_.begin()).value();
  nlmsghdr& request = socket_.begin(RTM_GETROUTE, NLM_F_DUMP);
  add_header<rtmsg>(request).rtm_family = family_of(is_ipv6);
  mnl_attr_put_u32(&request, RTA_TABLE, table);
  socket_.send(request, "list Linux's routes");
}

// Linux may skip a route that stays if others are deleted during a dump. Then a route has to be
// missing from two dumps.
void RouteLearner::sweep_some() {
  const auto vrf = static_cast<VrfId>(sweep_vrf_);
  std::vector<std::pair<Prefix, uint32_t>> gone;
  size_t visited = 0;
  gateway_.rib().table(vrf).for_each(
      std::optional(swept_), [&](const Prefix& to, const RouteTable::Entry& first) {
        for (const auto* route = &first; route != nullptr; route = route->backup()) {
          const auto age = static_cast<uint8_t>(dumps_ - route->mark);
          if (route->source != RouteSource::kLinux || age == 0) continue;
          if (age > 1 || is_dump_exact_) gone.emplace_back(to, route->metric);
          wants_dump_ |= age == 1 && !is_dump_exact_;
        }
        swept_ = to;
        return ++visited < kSweptAtOnce;
      });
  for (const auto& [to, metric] : gone) erase(to, metric, vrf);
  if (visited == kSweptAtOnce) return;
  swept_.reset();
  if (++sweep_vrf_ < gateway_.vrfs().size()) return;
  phase_ = Phase::kIdle;
  // So that a flapping link keeps this thread at most half busy.
  const Instant now = Clock::now();
  next_dump_ = now + std::max<Duration>(now - dump_began_, kMinDumpInterval);
}

void RouteLearner::handle(const nlmsghdr& message) {
  if ((message.nlmsg_flags & NLM_F_DUMP_INTR) != 0) {
    is_dump_exact_ = false;
    wants_dump_ |= phase_ == Phase::kNextHops;
  }
  switch (message.nlmsg_type) {
    case NLMSG_ERROR:  // an old Linux has no next-hop objects; a dump goes on after ENOBUFS
      if (!socket_.is_reply(message) || header_of<nlmsgerr>(message).error == -ENOBUFS) return;
      is_dump_exact_ = false;
      [[fallthrough]];
    case NLMSG_DONE:
      return continue_dump();
    case RTM_NEWROUTE:
    case RTM_DELROUTE:
      return handle_route(message);
    case RTM_NEWNEXTHOP:
      if (!paths_.put(LinuxNextHop::parse(message))) counters_.refused_routes.add();
      return;
    case RTM_DELNEXTHOP:
      wants_dump_ |= paths_.erase(LinuxNextHop::parse(message).id) || phase_ == Phase::kNextHops;
      return;
    case RTM_DELADDR:
      wants_dump_ |=
          has_sources_ || paths_.interfaces().contains(header_of<ifaddrmsg>(message).ifa_index);
      return;
    case RTM_NEWLINK:
    case RTM_DELLINK:
      return handle_link(message);
    default:
      return;
  }
}

// Without a message, Linux deletes the IPv4 routes of an interface that is set down, and the
// next-hop objects of one that loses its carrier.
void RouteLearner::handle_link(const nlmsghdr& message) {
  const auto& link = header_of<ifinfomsg>(message);
  const auto index = static_cast<unsigned>(link.ifi_index);
  const bool was_down = links_down_.erase(index) != 0;
  if (!paths_.interfaces().contains(index)) return;
  const bool is_down = (link.ifi_flags & IFF_UP) == 0;
  if (is_down && message.nlmsg_type == RTM_NEWLINK) links_down_.insert(index);
  wants_dump_ |= is_down != was_down || message.nlmsg_type == RTM_DELLINK ||
                 ((link.ifi_flags & IFF_RUNNING) == 0 && paths_.has_object_on(index));
}

void RouteLearner::handle_route(const nlmsghdr& message) {
  const bool is_deleted = message.nlmsg_type == RTM_DELROUTE;
  if (is_deleted && phase_ == Phase::kRoutes) is_dump_exact_ = false;
  const auto route = limit_ ? LinuxRoute::parse(message) : std::nullopt;
  if (!route) return;
  // Linux takes no lock while it fills a datagram of a dump, so a newer change can overtake that.
  const bool is_dumped = socket_.is_reply(message);
  const std::tuple key(route->table, route->to, route->metric);
  if (std::exchange(was_last_dumped_, is_dumped) && !is_dumped) changed_.clear();
  if (!is_dumped && phase_ == Phase::kRoutes) changed_.insert(key);
  const bool may_be_old = is_dumped && changed_.contains(key);
  for (auto [at, end] = by_table_.equal_range(route->table); at != end; ++at) {
    if (may_be_old) {
      check(*route, at->second);
    } else {
      is_deleted ? forget(*route, at->second) : learn(*route, at->second, message);
    }
  }
}

void RouteLearner::check(const LinuxRoute& route, VrfId vrf) {
  const auto* present = gateway_.rib().table(vrf).find(route.to, rank_of(route.metric));
  const auto list = paths_.list_for(route.target, vrf);
  wants_dump_ |= present != nullptr ? present->paths != list || present->mark != dumps_
                                    : !list->get().is_void();
}

// Of the routes with one prefix and metric, Linux uses the first. IPv6 joins those with gateways
// into one multipath route instead, and then names all its hops.
void RouteLearner::learn(const LinuxRoute& route, VrfId vrf, const nlmsghdr& message) {
  const auto* present = gateway_.rib().table(vrf).find(route.to, rank_of(route.metric));
  const bool is_dumped = socket_.is_reply(message);
  const bool replaces =
      is_dumped ? present == nullptr || present->mark != dumps_
                : present == nullptr || (message.nlmsg_flags & (NLM_F_REPLACE | NLM_F_EXCL)) != 0;
  if (replaces || target_of(*present) == route.target) return put(route, vrf, route.target);
  const std::vector<LinuxHop>& hops = target_of(*present).hops;
  const bool is_ipv6 = route.to.address.is_ipv6;
  const bool extends = is_ipv6 && !hops.empty() && without(hops, route.target.hops).empty();
  if (extends) return put(route, vrf, route.target);
  if (shadowed_.size() < limits::kRoutes) shadowed_.insert(route.to);
  const bool comes_first = !is_dumped && !is_ipv6 && (message.nlmsg_flags & NLM_F_APPEND) == 0;
  if (comes_first && !paths_.list_for(route.target, vrf)->get().is_void())
    put(route, vrf, route.target);
}

void RouteLearner::forget(const LinuxRoute& route, VrfId vrf) {
  const auto* present = gateway_.rib().table(vrf).find(route.to, rank_of(route.metric));
  if (present == nullptr) return;
  LinuxTarget rest = target_of(*present);
  if (rest.type != route.target.type || rest.object != route.target.object) return;
  const size_t before = rest.hops.size();
  rest.hops = without(std::move(rest.hops), route.target.hops);
  if (rest.hops.empty()) {
    erase(route.to, route.metric, vrf);
    wants_dump_ |= shadowed_.contains(route.to) || shadowed_.size() == limits::kRoutes;
  } else if (route.to.address.is_ipv6 && rest.hops.size() != before) {
    put(route, vrf, rest);
  }
}

void RouteLearner::put(const LinuxRoute& route, VrfId vrf, const LinuxTarget& target) {
  auto list = paths_.list_for(target, vrf);
  if (list->get().is_void()) return erase(route.to, route.metric, vrf);
  RouteTable& table = gateway_.rib().table(vrf);
  const auto* entry = table.find(route.to, rank_of(route.metric));
  if (entry == nullptr && count_ >= *limit_) return refuse(route.to);
  if (entry == nullptr) ++count_;
  if (entry == nullptr || entry->paths != list)
    entry = &table.put(route.to, rank_of(route.metric), std::move(list));
  entry->mark = dumps_;
  has_sources_ |= route.has_source;
}

void RouteLearner::erase(const Prefix& to, uint32_t metric, VrfId vrf) {
  RouteTable& table = gateway_.rib().table(vrf);
  if (table.find(to, rank_of(metric)) == nullptr) return;
  table.erase(to, rank_of(metric));
  --count_;
}

void RouteLearner::refuse(const Prefix& to) {
  counters_.refused_routes.add();
  if (std::exchange(has_refused_, true)) return;
  spdlog::warn(
      "{} routes have been learnt from Linux, so the route to {} and further ones are refused; "
      "filter them, or raise max_learnt_routes",
      count_, to_string(to));
}

}  // namespace warpseal::host
