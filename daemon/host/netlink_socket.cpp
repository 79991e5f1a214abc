#include "daemon/host/netlink_socket.h"

#include <system_error>

namespace warpseal::host {
namespace {

[[noreturn]] void fail(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

}  // namespace

NetlinkSocket::NetlinkSocket(std::initializer_list<int> groups)
    : socket_(mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | (empty(groups) ? 0 : SOCK_NONBLOCK)),
              mnl_socket_close) {
  if (socket_ == nullptr || mnl_socket_bind(socket_.get(), 0, MNL_SOCKET_AUTOPID) != 0) {
    fail("open netlink");
  }
  for (int group : groups) {
    if (mnl_socket_setsockopt(socket_.get(), NETLINK_ADD_MEMBERSHIP, &group, sizeof group) != 0 &&
        errno != EINVAL) {
      fail("listen to netlink");
    }
  }
}

void NetlinkSocket::enlarge(int bytes) const {
  for (const int option : {SO_RCVBUF, SO_RCVBUFFORCE}) {
    setsockopt(descriptor(), SOL_SOCKET, option, &bytes, sizeof bytes);
  }
}

void NetlinkSocket::filter_dumps() const {
  int is_on = 1;
  mnl_socket_setsockopt(socket_.get(), NETLINK_GET_STRICT_CHK, &is_on, sizeof is_on);
}

nlmsghdr& NetlinkSocket::begin(uint16_t type, uint16_t flags) {
  request_.fill(0);
  nlmsghdr& message = *mnl_nlmsg_put_header(request_.data());
  message.nlmsg_type = type;
  message.nlmsg_flags = NLM_F_REQUEST | flags;
  message.nlmsg_seq = ++sequence_;
  return message;
}

void NetlinkSocket::send(const nlmsghdr& request, const std::string& action) {
  if (mnl_socket_sendto(socket_.get(), &request, request.nlmsg_len) < 0) fail(action);
}

NetlinkSocket::Read NetlinkSocket::read(const Each& each) {
  auto left = static_cast<int>(mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size()));
  if (left < 0 && (errno == EAGAIN || errno == EINTR)) return Read::kNothing;
  if (left < 0 && (errno == ENOBUFS || errno == ENOSPC)) return Read::kOverrun;
  if (left < 0) fail("read from netlink");
  for (const auto* message = reinterpret_cast<const nlmsghdr*>(buffer_.data());
       mnl_nlmsg_ok(message, left); message = mnl_nlmsg_next(message, &left)) {
    each(*message);
  }
  return Read::kMessages;
}

void NetlinkSocket::talk(const nlmsghdr& request, const std::string& action, const Each& each) {
  send(request, action);
  std::optional<int> error;
  while (!error) {
    const Read outcome = read([&](const nlmsghdr& reply) {
      if (!is_reply(reply)) return;
      if (reply.nlmsg_type == NLMSG_DONE) error = 0;
      if (reply.nlmsg_type == NLMSG_ERROR) error = -header_of<nlmsgerr>(reply).error;
      if (!error && each) each(reply);
    });
    if (outcome == Read::kOverrun) fail(action);
  }
  errno = *error;
  const bool is_gone = errno == ENODEV && request.nlmsg_type == RTM_DELADDR;
  if (errno != 0 && errno != EEXIST && errno != ENOENT && errno != EADDRNOTAVAIL && !is_gone)
    fail(action);
}

void NetlinkSocket::change_address(bool adds, unsigned interface, const Prefix& address) {
  nlmsghdr& request = adds ? begin(RTM_NEWADDR, kCreating) : begin(RTM_DELADDR, NLM_F_ACK);
  add_header<ifaddrmsg>(request) = {family_of(address.address.is_ipv6), address.length, IFA_F_NODAD,
                                    RT_SCOPE_UNIVERSE, interface};
  add_address(request, IFA_LOCAL, address.address);
  talk(request, (adds ? "add Linux address " : "remove Linux address ") + to_string(address));
}

void add_address(nlmsghdr& message, uint16_t attribute, const Address& address) {
  std::array<uint8_t, 16> bytes{};
  address.write(bytes.data());
  mnl_attr_put(&message, attribute, address.size(), bytes.data());
}

}  // namespace warpseal::host
