#include "daemon/host/netlink.h"

#include <libmnl/libmnl.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include <system_error>

namespace warpseal::host {
namespace {

constexpr uint32_t kRulePriority = 200;  // ahead of the main table, and of strongSwan's
constexpr unsigned kEventGroups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
                                  RTMGRP_IPV4_RULE | 1U << (RTNLGRP_IPV6_RULE - 1);
constexpr uint16_t kCreating = NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL;

[[noreturn]] void fail(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

uint8_t family_of(bool is_ipv6) {
  return is_ipv6 ? AF_INET6 : AF_INET;
}

template <class Header>
Header& add_header(nlmsghdr& message) {
  return *static_cast<Header*>(mnl_nlmsg_put_extra_header(&message, sizeof(Header)));
}

void add_address(nlmsghdr& message, uint16_t attribute, const Address& address) {
  std::array<uint8_t, 16> bytes{};
  address.write(bytes.data());
  mnl_attr_put(&message, attribute, address.size(), bytes.data());
}

// IFA_ADDRESS is the far end's where there is also an IFA_LOCAL.
std::optional<Address> address_in(const nlmsghdr& message, bool is_ipv6) {
  std::optional<Address> found;
  const auto* end = static_cast<const char*>(mnl_nlmsg_get_payload_tail(&message));
  for (const auto* at =
           static_cast<nlattr*>(mnl_nlmsg_get_payload_offset(&message, sizeof(ifaddrmsg)));
       mnl_attr_ok(at, static_cast<int>(end - reinterpret_cast<const char*>(at)));
       at = mnl_attr_next(at)) {
    const uint16_t type = mnl_attr_get_type(at);
    if (type != IFA_LOCAL && (type != IFA_ADDRESS || found)) continue;
    found = Address::read(static_cast<const uint8_t*>(mnl_attr_get_payload(at)), is_ipv6);
  }
  return found;
}

}  // namespace

Netlink::Netlink(unsigned interface, uint32_t table)
    : interface_(interface),
      table_(table),
      requests_(open(0, 0)),
      events_(open(kEventGroups, SOCK_NONBLOCK)) {}

Netlink::Socket Netlink::open(unsigned groups, int flags) {
  Socket socket(mnl_socket_open2(NETLINK_ROUTE, flags | SOCK_CLOEXEC), mnl_socket_close);
  if (socket == nullptr || mnl_socket_bind(socket.get(), groups, MNL_SOCKET_AUTOPID) != 0) {
    fail("open netlink");
  }
  return socket;
}

nlmsghdr& Netlink::begin(uint16_t type, uint16_t flags) {
  std::fill_n(buffer_.begin(), 256, 0);
  nlmsghdr& message = *mnl_nlmsg_put_header(buffer_.data());
  message.nlmsg_type = type;
  message.nlmsg_flags = NLM_F_REQUEST | flags;
  message.nlmsg_seq = ++sequence_;
  return message;
}

void Netlink::talk(const nlmsghdr& request, const std::string& action, const Each& each) {
  const uint16_t type = request.nlmsg_type;  // the replies overwrite the request
  if (mnl_socket_sendto(requests_.get(), &request, request.nlmsg_len) < 0) fail(action);
  for (;;) {
    auto left =
        static_cast<int>(mnl_socket_recvfrom(requests_.get(), buffer_.data(), buffer_.size()));
    if (left < 0) fail(action);
    for (const auto* reply = reinterpret_cast<const nlmsghdr*>(buffer_.data());
         mnl_nlmsg_ok(reply, left); reply = mnl_nlmsg_next(reply, &left)) {
      if (reply->nlmsg_seq != sequence_) continue;
      if (reply->nlmsg_type == NLMSG_DONE) return;
      if (reply->nlmsg_type == NLMSG_ERROR) {
        errno = -static_cast<const nlmsgerr*>(mnl_nlmsg_get_payload(reply))->error;
        if (errno == 0 || errno == EEXIST || errno == ENOENT || errno == EADDRNOTAVAIL) return;
        if (errno == ENODEV && type == RTM_DELADDR) return;
        fail(action);
      }
      if (each) each(*reply);
    }
  }
}

std::set<Prefix> Netlink::addresses() {
  nlmsghdr& request = begin(RTM_GETADDR, NLM_F_DUMP);
  add_header<ifaddrmsg>(request);
  std::set<Prefix> all;
  talk(request, "list Linux's addresses", [&](const nlmsghdr& reply) {
    const auto& entry = *static_cast<const ifaddrmsg*>(mnl_nlmsg_get_payload(&reply));
    const bool is_ipv6 = entry.ifa_family == AF_INET6;
    if (entry.ifa_index != interface_ || entry.ifa_family != family_of(is_ipv6)) return;
    const auto address = address_in(reply, is_ipv6);
    if (address && !address->is_link_local()) all.insert({*address, entry.ifa_prefixlen});
  });
  return all;
}

int Netlink::events_descriptor() const {
  return mnl_socket_get_fd(events_.get());
}

bool Netlink::has_anything_changed() {
  bool changed = false;
  while (mnl_socket_recvfrom(events_.get(), buffer_.data(), buffer_.size()) > 0 ||
         errno == ENOBUFS) {
    changed = true;
  }
  return changed;
}

void Netlink::change_address(Change change, const Prefix& address) {
  const bool adds = change == Change::kAdd;
  nlmsghdr& request = adds ? begin(RTM_NEWADDR, kCreating) : begin(RTM_DELADDR, NLM_F_ACK);
  add_header<ifaddrmsg>(request) = {family_of(address.address.is_ipv6), address.length, IFA_F_NODAD,
                                    RT_SCOPE_UNIVERSE, interface_};
  add_address(request, IFA_LOCAL, address.address);
  talk(request, (adds ? "add Linux address " : "remove Linux address ") + to_string(address));
}

void Netlink::change_rule(Change change, const Address& source) {
  nlmsghdr& request =
      change == Change::kAdd ? begin(RTM_NEWRULE, kCreating) : begin(RTM_DELRULE, NLM_F_ACK);
  auto& rule = add_header<fib_rule_hdr>(request);
  rule.family = family_of(source.is_ipv6);
  rule.src_len = 8 * source.size();
  rule.action = FR_ACT_TO_TBL;
  add_address(request, FRA_SRC, source);
  mnl_attr_put_u32(&request, FRA_PRIORITY, kRulePriority);
  mnl_attr_put_u32(&request, FRA_TABLE, table_);
  mnl_attr_put_u8(&request, FRA_PROTOCOL, RTPROT_KERNEL);  // systemd-networkd deletes all others
  talk(request, "change the routing rule for " + to_string(source));
}

void Netlink::add_default_route(bool is_ipv6) {
  nlmsghdr& request = begin(RTM_NEWROUTE, kCreating);
  auto& route = add_header<rtmsg>(request);
  route.rtm_family = family_of(is_ipv6);
  route.rtm_protocol = RTPROT_STATIC;
  route.rtm_scope = is_ipv6 ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK;
  route.rtm_type = RTN_UNICAST;
  mnl_attr_put_u32(&request, RTA_TABLE, table_);
  mnl_attr_put_u32(&request, RTA_OIF, interface_);
  talk(request, "add a route to Linux");
}

}  // namespace warpseal::host
