#include "daemon/host/netlink.h"

#include <linux/fib_rules.h>

namespace warpseal::host {
namespace {

constexpr uint32_t kRulePriority = 200;  // ahead of the main table, and of strongSwan's

}  // namespace

Netlink::Netlink(unsigned interface, uint32_t table)
    : interface_(interface),
      table_(table),
      events_({RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV4_RULE,
               RTNLGRP_IPV6_RULE}) {}

std::set<Prefix> Netlink::addresses() {
  nlmsghdr& request = requests_.begin(RTM_GETADDR, NLM_F_DUMP);
  add_header<ifaddrmsg>(request);
  std::set<Prefix> all;
  requests_.talk(request, "list Linux's addresses", [&](const nlmsghdr& reply) {
    const auto& entry = header_of<ifaddrmsg>(reply);
    if (entry.ifa_index != interface_ ||
        entry.ifa_family != family_of(entry.ifa_family == AF_INET6))
      return;
    std::optional<Address> address;
    for_each_attribute<ifaddrmsg>(reply, [&](uint16_t type, ConstBytes payload) {
      // IFA_ADDRESS is the far end's where there is also an IFA_LOCAL.
      if (type == IFA_LOCAL || (type == IFA_ADDRESS && !address)) address = address_in(payload);
    });
    if (address && !address->is_link_local()) all.insert({*address, entry.ifa_prefixlen});
  });
  return all;
}

bool Netlink::has_anything_changed() {
  bool changed = false;
  while (events_.read([](const nlmsghdr& /*message*/) {}) != NetlinkSocket::Read::kNothing)
    changed = true;
  return changed;
}

void Netlink::change_rule(Change change, const Address& source) {
  nlmsghdr& request = change == Change::kAdd
                          ? requests_.begin(RTM_NEWRULE, NetlinkSocket::kCreating)
                          : requests_.begin(RTM_DELRULE, NLM_F_ACK);
  auto& rule = add_header<fib_rule_hdr>(request);
  rule.family = family_of(source.is_ipv6);
  rule.src_len = 8 * source.size();
  rule.action = FR_ACT_TO_TBL;
  add_address(request, FRA_SRC, source);
  mnl_attr_put_u32(&request, FRA_PRIORITY, kRulePriority);
  mnl_attr_put_u32(&request, FRA_TABLE, table_);
  mnl_attr_put_u8(&request, FRA_PROTOCOL, RTPROT_KERNEL);  // systemd-networkd deletes all others
  requests_.talk(request, "change the routing rule for " + to_string(source));
}

void Netlink::add_default_route(bool is_ipv6) {
  nlmsghdr& request = requests_.begin(RTM_NEWROUTE, NetlinkSocket::kCreating);
  auto& route = add_header<rtmsg>(request);
  route.rtm_family = family_of(is_ipv6);
  route.rtm_protocol = RTPROT_STATIC;
  route.rtm_scope = is_ipv6 ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK;
  route.rtm_type = RTN_UNICAST;
  mnl_attr_put_u32(&request, RTA_TABLE, table_);
  mnl_attr_put_u32(&request, RTA_OIF, interface_);
  requests_.talk(request, "add a route to Linux");
}

}  // namespace warpseal::host
