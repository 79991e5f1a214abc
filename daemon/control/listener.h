#pragma once

#include <functional>
#include <map>
#include <optional>

#include "cipher/secret.h"
#include "common/file.h"
#include "daemon/control/event_loop.h"

namespace warpseal::control {

using ClientId = uint64_t;  // from 1

// The control socket as a carrier of lines. No client can make it wait, or hold more than a bounded
// share of its time and memory.
class Listener {
 public:
  struct Handlers {
    std::function<void(ClientId, std::string_view line)> on_line;
    std::function<void(ClientId)> on_close;
  };

  // Creates the folder if need be, and replaces a socket that nobody listens on. Throws.
  Listener(EventLoop& loop, std::filesystem::path path, Handlers handlers);
  ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  // These do nothing for a client that has gone.
  void send(ClientId client, std::string_view line);
  size_t backlog(ClientId client) const;
  // Meanwhile its next lines wait, so that answers keep their order.
  void set_paused(ClientId client, bool paused);

 private:
  struct Connection {
    Connection(EventLoop& loop, int descriptor, const EventSource::Callback& serve)
        : socket(descriptor, "cannot accept"), watch(loop, descriptor, serve), again(loop, serve) {}

    bool can_go_on() const;
    bool has_line() const;
    bool wants_input() const { return can_go_on() && !has_ended && !has_line(); }

    FileDescriptor socket;
    DescriptorWatch watch;
    Timer again;  // for work that does not wait for the socket
    SecretText input;
    std::string output;
    bool is_paused = false;
    bool has_ended = false;  // it sends no more, but may still read
    bool is_broken = false;
  };

  void accept_clients();
  void serve(ClientId client);
  static void read_from(Connection& connection);
  void take_lines(ClientId client, Connection& connection);
  static void write_to(Connection& connection);

  EventLoop& loop_;
  std::filesystem::path path_;
  Handlers handlers_;
  FileDescriptor socket_;
  std::optional<DescriptorWatch> accepting_;
  Timer accept_again_{loop_, [this] { accepting_->wait_for(true, false); }};
  std::map<ClientId, Connection> connections_;
  ClientId last_id_ = 0;
  ClientId being_served_ = 0;
};

}  // namespace warpseal::control
