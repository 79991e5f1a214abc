#include "daemon/control/client.h"

#include <unistd.h>

namespace warpseal::control {
namespace {

constexpr timeval kPatience{120, 0};  // for a reload of the largest file

[[noreturn]] void fail_to_talk() {
  throw std::runtime_error(errno == EAGAIN ? "warpseald does not answer"
                                           : "warpseald closed the connection; see its log");
}

}  // namespace

Client::Client(const std::filesystem::path& path)
    : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket") {
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket_.get(), SOL_SOCKET, option, &kPatience, sizeof kPatience);
  }
  if (SocketAddress(path).connect(socket_.get())) return;
  const std::error_code error(errno, std::generic_category());
  const std::string message =
      "cannot reach warpseald at " + printable(path.string()) + ": " + error.message();
  if (error.value() == ENOENT || error.value() == ECONNREFUSED) {
    throw NoDaemon(message + "; start it, or give --config or --socket");
  }
  throw std::runtime_error(message + (error.value() == EACCES
                                          ? "; run this as root or as the daemon's user"
                                          : "; check --config or --socket"));
}

void Client::send(std::string_view lines) {
  while (!lines.empty()) {
    const ssize_t sent = ::send(socket_.get(), lines.data(), lines.size(), MSG_NOSIGNAL);
    // It may have said why before it closed.
    if (sent < 0 && errno == EPIPE) return;
    if (sent < 0 && errno != EINTR) fail_to_talk();
    lines.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

Json Client::receive() {
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    std::array<char, 16384> part;
    errno = 0;
    const ssize_t got = read(socket_.get(), part.data(), part.size());
    if (got <= 0 && errno != EINTR) fail_to_talk();
    unread_.append(part.data(), std::max<ssize_t>(got, 0));
  }
  Json message = Json::parse(std::string_view(unread_).substr(0, end), nullptr, false);
  unread_.erase(0, end + 1);
  if (!message.is_object()) throw std::runtime_error("that socket is not warpseald's");
  return message;
}

}  // namespace warpseal::control
