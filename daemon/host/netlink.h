#pragma once

#include <functional>
#include <memory>
#include <set>

#include "common/address.h"

struct mnl_socket;
struct nlmsghdr;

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
  int events_descriptor() const;

  void change_address(Change change, const Prefix& address);
  // Has Linux look in the table for what it sends from that address.
  void change_rule(Change change, const Address& source);
  // In the table, out of the interface.
  void add_default_route(bool is_ipv6);

 private:
  using Socket = std::unique_ptr<mnl_socket, int (*)(mnl_socket*)>;
  using Each = std::function<void(const nlmsghdr&)>;

  static Socket open(unsigned groups, int flags);
  nlmsghdr& begin(uint16_t type, uint16_t flags);
  void talk(const nlmsghdr& request, const std::string& action, const Each& each = {});

  unsigned interface_;
  uint32_t table_;
  Socket requests_;
  Socket events_;
  uint32_t sequence_ = 0;
  alignas(8) std::array<char, 32768> buffer_{};
};

}  // namespace warpseal::host
