#pragma once

#include <set>

#include "daemon/host/netlink_socket.h"

namespace warpseal::host {

// Linux's addresses and routing rules for one interface. A change that is already so is no error;
// any other failure throws std::system_error.
class Netlink {
 public:
  enum class Change : uint8_t { kAdd, kRemove };

  Netlink(unsigned interface, uint32_t table);

  // But for link-local ones.
  std::set<Prefix> addresses();
  // Any link, address or rule, since the last call. It does not wait.
  bool has_anything_changed();
  int events_descriptor() const { return events_.descriptor(); }

  void change_address(Change change, const Prefix& address) {
    requests_.change_address(change == Change::kAdd, interface_, address);
  }
  // Has Linux look in the table for what it sends from that address.
  void change_rule(Change change, const Address& source);
  // In the table, out of the interface.
  void add_default_route(bool is_ipv6);

 private:
  unsigned interface_;
  uint32_t table_;
  NetlinkSocket requests_;
  NetlinkSocket events_;
};

}  // namespace warpseal::host
