// Linux's routing socket, on libmnl.
#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include <functional>
#include <memory>
#include <span>

#include "common/address.h"

namespace warpseal::host {

// A failure throws std::system_error.
class NetlinkSocket {
 public:
  using Each = std::function<void(const nlmsghdr&)>;
  enum class Read : uint8_t { kNothing, kMessages, kOverrun };
  static constexpr uint16_t kCreating = NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL;

  // With groups, such as RTNLGRP_LINK, it never waits. It skips those that Linux does not know.
  explicit NetlinkSocket(std::initializer_list<int> groups = {});

  int descriptor() const { return mnl_socket_get_fd(socket_.get()); }
  // As far as Linux allows.
  void enlarge(int bytes) const;
  // Has Linux heed the filters in a request for a dump, if it can.
  void filter_dumps() const;

  // The request lasts until the next call.
  nlmsghdr& begin(uint16_t type, uint16_t flags);
  void send(const nlmsghdr& request, const std::string& action);
  // Sends, and waits for the last reply. A change that is already so is no error.
  void talk(const nlmsghdr& request, const std::string& action, const Each& each = {});
  // One datagram, whose messages go to `each`.
  Read read(const Each& each);
  // Whether it answers the last request.
  bool is_reply(const nlmsghdr& message) const {
    return message.nlmsg_seq == sequence_ &&
           message.nlmsg_pid == mnl_socket_get_portid(socket_.get());
  }

  void change_address(bool adds, unsigned interface, const Prefix& address);

 private:
  std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket_;
  uint32_t sequence_ = 0;
  alignas(8) std::array<char, 256> request_{};
  alignas(8) std::array<char, 32768> buffer_{};
};

inline uint8_t family_of(bool is_ipv6) {
  return is_ipv6 ? AF_INET6 : AF_INET;
}

template <class Header>
Header& add_header(nlmsghdr& message) {
  return *static_cast<Header*>(mnl_nlmsg_put_extra_header(&message, sizeof(Header)));
}
void add_address(nlmsghdr& message, uint16_t attribute, const Address& address);

template <class Header>
const Header& header_of(const nlmsghdr& message) {
  return *static_cast<const Header*>(mnl_nlmsg_get_payload(&message));
}

// Calls each(type, payload) for the attributes in those bytes.
template <class Each>
void for_each_attribute(ConstBytes bytes, const Each& each) {
  const uint8_t* const end = bytes.data() + bytes.size();
  for (const auto* at = reinterpret_cast<const nlattr*>(bytes.data());
       mnl_attr_ok(at, static_cast<int>(end - reinterpret_cast<const uint8_t*>(at)));
       at = mnl_attr_next(at)) {
    each(mnl_attr_get_type(at), ConstBytes(static_cast<const uint8_t*>(mnl_attr_get_payload(at)),
                                           mnl_attr_get_payload_len(at)));
  }
}
// The same for those after the message's Header.
template <class Header, class Each>
void for_each_attribute(const nlmsghdr& message, const Each& each) {
  for_each_attribute(ConstBytes(static_cast<const uint8_t*>(
                                    mnl_nlmsg_get_payload_offset(&message, sizeof(Header))),
                                static_cast<const uint8_t*>(mnl_nlmsg_get_payload_tail(&message))),
                     each);
}

// Of the version that has that length.
inline Address address_in(ConstBytes payload) {
  return Address::read(payload.data(), payload.size() >= 16);
}

}  // namespace warpseal::host
