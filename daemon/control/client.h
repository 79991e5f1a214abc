#pragma once

#include "common/file.h"
#include "daemon/control/wire.h"

namespace warpseal::control {

// A connection to a daemon. Each method waits, and throws if the connection fails.
class Client {
 public:
  // Nothing listens at the socket, as opposed to a daemon that this user cannot reach.
  struct NoDaemon : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  explicit Client(const std::filesystem::path& path);

  Json call(const Json& request) {
    send(as_line(request));
    return receive();
  }
  // Throws a refusal's message.
  Json demand(const Json& request) {
    Json answer = call(request);
    if (!answer.value("ok", false)) throw std::runtime_error(answer.value("message", "refused"));
    return answer;
  }
  void send(std::string_view lines);
  Json receive();

 private:
  FileDescriptor socket_;
  std::string unread_;
};

}  // namespace warpseal::control
