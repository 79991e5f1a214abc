#include "daemon/host/linux_routes.h"

#include <linux/nexthop.h>

namespace warpseal::host {
namespace {

uint32_t number_in(ConstBytes payload) {
  return load_native<uint32_t>(payload.data());
}

void read_hop_attribute(uint16_t type, ConstBytes payload, LinuxHop& hop) {
  if (type == RTA_OIF) hop.interface = number_in(payload);
  if (type == RTA_GATEWAY) hop.gateway = address_in(payload);
  if (type == RTA_VIA) hop.gateway = address_in(payload.subspan(sizeof(rtvia)));
}

std::vector<LinuxHop> hops_in(ConstBytes multipath) {
  std::vector<LinuxHop> hops;
  while (multipath.size() >= sizeof(rtnexthop)) {
    const auto header = load_native<rtnexthop>(multipath.data());
    if (header.rtnh_len < sizeof header || header.rtnh_len > multipath.size()) break;
    LinuxHop hop{static_cast<unsigned>(header.rtnh_ifindex),
                 {},
                 static_cast<uint16_t>(header.rtnh_hops + 1)};
    for_each_attribute(
        multipath.first(header.rtnh_len).subspan(sizeof header),
        [&](uint16_t type, ConstBytes payload) { read_hop_attribute(type, payload, hop); });
    if ((header.rtnh_flags & RTNH_F_DEAD) == 0) hops.push_back(hop);
    multipath =
        multipath.subspan(std::min(multipath.size(), round_up(header.rtnh_len, RTNH_ALIGNTO)));
  }
  return hops;
}

std::optional<RouteType> type_of(const rtmsg& header) {
  switch (header.rtm_type) {
    case RTN_UNICAST:
      return RouteType::kUnicast;
    case RTN_BLACKHOLE:
      return RouteType::kBlackhole;
    case RTN_UNREACHABLE:
    case RTN_PROHIBIT:
      return RouteType::kUnreachable;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<LinuxRoute> LinuxRoute::parse(const nlmsghdr& message) {
  const auto& header = header_of<rtmsg>(message);
  const bool is_ipv6 = header.rtm_family == AF_INET6;
  const auto type = type_of(header);
  if (header.rtm_family != family_of(is_ipv6) || header.rtm_src_len != 0 || header.rtm_tos != 0 ||
      (header.rtm_flags & RTM_F_CLONED) != 0) {
    return std::nullopt;
  }
  LinuxRoute route{header.rtm_table, {(is_ipv6 ? kAllIpv6 : kAllIpv4).address, header.rtm_dst_len}};
  LinuxHop only;
  for_each_attribute<rtmsg>(message, [&](uint16_t attribute, ConstBytes payload) {
    if (attribute == RTA_TABLE) route.table = number_in(payload);
    if (attribute == RTA_DST) route.to.address = address_in(payload);
    if (attribute == RTA_PRIORITY) route.metric = number_in(payload);
    route.has_source |= attribute == RTA_PREFSRC;
    if (attribute == RTA_NH_ID) route.target.object = number_in(payload);
    if (attribute == RTA_MULTIPATH) route.target.hops = hops_in(payload);
    read_hop_attribute(attribute, payload, only);
  });
  if (!type || header.rtm_protocol == RTPROT_KERNEL) {
    route = {route.table, route.to, route.metric};
  } else if (route.target.object != 0) {
    route.target.hops.clear();
  } else if (type != RouteType::kUnicast) {
    route.target = {*type};
  } else if (only.interface != 0) {
    route.target.hops = {only};
  }
  return route;
}

LinuxNextHop LinuxNextHop::parse(const nlmsghdr& message) {
  LinuxNextHop object;
  for_each_attribute<nhmsg>(message, [&](uint16_t attribute, ConstBytes payload) {
    if (attribute == NHA_ID) object.id = number_in(payload);
    if (attribute == NHA_BLACKHOLE) object.is_blackhole = true;
    if (attribute == NHA_OIF) object.hop.interface = number_in(payload);
    if (attribute == NHA_GATEWAY) object.hop.gateway = address_in(payload);
    for (; attribute == NHA_GROUP && payload.size() >= sizeof(nexthop_grp);
         payload = payload.subspan(sizeof(nexthop_grp))) {
      // From Linux 6.12, the byte after the weight is its high half.
      const uint16_t weight = load_native<uint16_t>(&payload[offsetof(nexthop_grp, weight)]);
      object.group.push_back(
          {number_in(payload), static_cast<uint16_t>(std::min(weight + 1, UINT16_MAX))});
    }
  });
  return object;
}

}  // namespace warpseal::host
