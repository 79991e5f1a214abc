#include "daemon/control/listener.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/limits.h"
#include "daemon/control/wire.h"

namespace warpseal::control {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLinesPerTurn = 64;
constexpr std::chrono::milliseconds kTimePerTurn{1};
// A client that has this much to read is not listened to until it has.
constexpr size_t kMaxUnreadAnswers = 256 << 10;

int new_socket() {
  return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool is_trusted(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == 0 || peer.uid == geteuid());
}

std::string refusal(std::string_view kind, const std::string& why) {
  return as_line({{"ok", false}, {"error", kind}, {"message", why}});
}

}  // namespace

Listener::Listener(EventLoop& loop, fs::path path, Handlers handlers)
    : loop_(loop),
      path_(std::move(path)),
      handlers_(std::move(handlers)),
      socket_(new_socket(), "cannot make the control socket") {
  const auto failure = [&](const std::string& why) {
    return std::runtime_error(fmt::format("cannot listen on {}: {}; change control_socket",
                                          printable(path_.string()), why));
  };
  const SocketAddress address(path_);
  std::error_code error;
  if (path_.has_parent_path()) fs::create_directories(path_.parent_path(), error);
  if (error) throw failure(error.message());
  if (fs::is_socket(fs::symlink_status(path_, error))) {
    const FileDescriptor probe(new_socket(), "cannot make a socket");
    if (address.connect(probe.get()) || errno == EAGAIN) throw failure("another daemon uses it");
    if (errno == ECONNREFUSED) fs::remove(path_, error);
  }
  // The file is created with the socket's mode.
  if (fchmod(socket_.get(), S_IRUSR | S_IWUSR) != 0 || !address.bind(socket_.get()) ||
      listen(socket_.get(), limits::kControlClients) != 0) {
    throw failure(errno == EADDRINUSE ? "a file already has that name"
                                      : std::generic_category().message(errno));
  }
  accepting_.emplace(loop_, socket_.get(), [this] { accept_clients(); });
}

Listener::~Listener() {
  unlink(path_.c_str());
}

bool Listener::Connection::can_go_on() const {
  return !is_paused && !is_broken && output.size() < kMaxUnreadAnswers;
}

bool Listener::Connection::has_line() const {
  return input.find('\n') != SecretText::npos;
}

void Listener::serve(ClientId client) {
  Connection& connection = connections_.at(client);
  if (connection.wants_input()) read_from(connection);
  being_served_ = client;
  take_lines(client, connection);
  being_served_ = 0;
  write_to(connection);
  const bool is_done = connection.has_ended && !connection.is_paused && connection.input.empty() &&
                       connection.output.empty();
  if (is_done || connection.is_broken) {
    connections_.erase(client);
    return handlers_.on_close(client);
  }
  connection.watch.wait_for(connection.wants_input(), !connection.output.empty());
  if (connection.can_go_on() && connection.has_line()) connection.again.fire_by({});
}

void Listener::accept_clients() {
  for (size_t i = 0; i < limits::kControlClients; ++i) {
    const int accepted = accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (accepted < 0) {
      if (errno == EAGAIN) return;
      // Out of descriptors, the socket would stay readable.
      accepting_->wait_for(false, false);
      return accept_again_.fire_by(Clock::now() + std::chrono::milliseconds(100));
    }
    if (connections_.size() < limits::kControlClients && is_trusted(accepted)) {
      const ClientId client = ++last_id_;
      connections_.try_emplace(client, loop_, accepted, [this, client] { serve(client); });
      continue;
    }
    const FileDescriptor refused(accepted, "cannot accept");
    const std::string line =
        is_trusted(accepted)
            ? refusal("limit", fmt::format("there are {} clients already", connections_.size()))
            : refusal("denied", "only root and the daemon's own user may connect");
    ::send(accepted, line.data(), line.size(), MSG_NOSIGNAL);
  }
}

// Only while it has no whole line, so its input is bounded.
void Listener::read_from(Connection& connection) {
  Wiped<std::array<char, 16384>> part;
  const ssize_t got = read(connection.socket.get(), part.value.data(), part.value.size());
  if (got < 0) {
    connection.is_broken = errno != EAGAIN && errno != EINTR;
    return;
  }
  SecretText& input = connection.input;
  input.append(part.value.data(), got);
  if (got == 0) {
    connection.has_ended = true;
    if (!input.empty()) input += '\n';
  }
  if (std::min(input.find('\n'), input.size()) > limits::kControlMessageBytes) {
    connection.output += refusal(
        "limit", fmt::format("a request has at most {} bytes", limits::kControlMessageBytes));
    input = SecretText();
    connection.has_ended = true;
  }
}

void Listener::take_lines(ClientId client, Connection& connection) {
  const Instant deadline = Clock::now() + kTimePerTurn;
  SecretText& input = connection.input;
  size_t taken = 0;
  for (size_t lines = 0; lines < kLinesPerTurn && connection.can_go_on(); ++lines) {
    const size_t end = input.find('\n', taken);
    if (end == SecretText::npos) break;
    const std::string_view line = trimmed({&input[taken], end - taken});
    if (!line.empty()) handlers_.on_line(client, line);
    taken = end + 1;
    if (Clock::now() >= deadline) break;
  }
  if (taken == 0) return;
  std::shift_left(input.begin(), input.end(), static_cast<ptrdiff_t>(taken));
  explicit_bzero(&input[input.size() - taken], taken);
  input.resize(input.size() - taken);
}

void Listener::write_to(Connection& connection) {
  std::string& output = connection.output;
  if (output.empty() || connection.is_broken) return;
  const ssize_t sent = ::send(connection.socket.get(), output.data(), output.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    // An answer may hold secrets, and a string keeps its room.
    std::shift_left(output.begin(), output.end(), sent);
    explicit_bzero(output.data() + output.size() - sent, sent);
    output.resize(output.size() - sent);
  } else {
    connection.is_broken = errno != EAGAIN && errno != EINTR;
  }
}

void Listener::send(ClientId client, std::string_view line) {
  const auto found = connections_.find(client);
  if (found == connections_.end() || found->second.is_broken) return;
  Connection& connection = found->second;
  connection.output += line;
  if (client != being_served_) connection.again.fire_by({});
  if (connection.output.size() <= limits::kControlBacklogBytes) return;
  spdlog::warn("a control client has left {} MiB unread, so it was disconnected",
               limits::kControlBacklogBytes >> 20);
  connection.is_broken = true;
}

size_t Listener::backlog(ClientId client) const {
  const auto found = connections_.find(client);
  return found == connections_.end() ? 0 : found->second.output.size();
}

void Listener::set_paused(ClientId client, bool paused) {
  const auto found = connections_.find(client);
  if (found == connections_.end()) return;
  found->second.is_paused = paused;
  found->second.again.fire_by({});
}

}  // namespace warpseal::control
