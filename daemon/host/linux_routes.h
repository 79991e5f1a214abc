// Routes and next-hop objects as Linux's netlink messages give them.
#pragma once

#include "daemon/host/netlink_socket.h"
#include "pipeline/stack/link.h"

namespace warpseal::host {

struct LinuxHop {
  unsigned interface = 0;
  std::optional<Address> gateway = {};
  uint16_t weight = 1;

  auto operator<=>(const LinuxHop&) const = default;
};

// Where a route leads. With a next-hop object, that alone says so.
struct LinuxTarget {
  RouteType type = RouteType::kUnicast;
  uint32_t object = 0;
  std::vector<LinuxHop> hops = {};

  auto operator<=>(const LinuxTarget&) const = default;
};

struct LinuxRoute {
  // Nothing for a route that does not apply to all forwarded packets for its prefix. One that Linux
  // has made for an address, or of another type, has no hops.
  static std::optional<LinuxRoute> parse(const nlmsghdr& message);

  uint32_t table;
  Prefix to;
  uint32_t metric = 0;
  LinuxTarget target = {};
  bool has_source = false;  // a preferred one
};

struct LinuxNextHop {
  struct Member {
    uint32_t id;
    uint16_t weight;
  };

  static LinuxNextHop parse(const nlmsghdr& message);

  uint32_t id = 0;
  bool is_blackhole = false;
  LinuxHop hop;
  std::vector<Member> group;
};

}  // namespace warpseal::host
