#include "tools/bench/rfc2544/memif_server.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "common/device_arguments.h"
#include "common/limits.h"
#include "common/text.h"

namespace warpseal::bench::rfc2544 {
namespace {

constexpr uint16_t kMemifVersion = 0x0200;
constexpr uint8_t kMaxLog2Slots = 14;
constexpr size_t kMaxRegions = 256;

// Every message has 128 bytes.
struct [[gnu::packed]] MemifMessage {
  enum Type : uint16_t { kAck = 1, kHello, kInit, kAddRegion, kAddRing, kConnect, kConnected };

  struct [[gnu::packed]] Hello {
    std::array<char, 32> name;
    uint16_t min_version;
    uint16_t max_version;
    uint16_t last_region;
    uint16_t last_ring_to_client;
    uint16_t last_ring_from_client;
    uint8_t max_log2_slots;
  };
  struct [[gnu::packed]] Init {
    uint16_t version;
    uint32_t id;
    uint8_t mode;  // 0 is Ethernet
    std::array<char, 24> secret;
  };
  struct [[gnu::packed]] AddRegion {
    uint16_t index;
    uint64_t bytes;
  };
  struct [[gnu::packed]] AddRing {
    uint16_t is_from_client;
    uint16_t index;
    uint16_t region;
    uint32_t offset;
    uint8_t log2_slots;
  };

  template <class Body>
  Body as() const {
    return load_native<Body>(body.data());
  }

  Type type;
  std::array<uint8_t, 126> body;
};

[[noreturn]] void fail_handshake(std::string_view why) {
  throw std::runtime_error(fmt::format("a memif client cannot connect: {}", why));
}

std::string address_of(const std::string& device) {
  const std::string name = argument_of(device, "socket").value_or("/run/memif.sock");
  if (name.empty() || name.size() >= sizeof sockaddr_un::sun_path) {
    throw std::runtime_error(printable(device) + ": the socket's name needs 1 to 107 bytes");
  }
  return argument_has(device, "socket-abstract", "no") ? name : '\0' + name;
}

void send_message(int connection, const MemifMessage& message) {
  if (::send(connection, &message, sizeof message, MSG_NOSIGNAL) < 0) fail_handshake("it has left");
}

// A message about a region or a ring comes with a file.
MemifMessage receive_message(int connection, std::optional<FileDescriptor>& file) {
  MemifMessage message{};
  iovec bytes{&message, sizeof message};
  alignas(cmsghdr) std::array<uint8_t, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &bytes, 1, control.data(), control.size(), 0};
  if (recvmsg(connection, &header, MSG_CMSG_CLOEXEC) != sizeof message) {
    fail_handshake("it has left, or does not answer");
  }
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights && rights->cmsg_type == SCM_RIGHTS) {
    file.emplace(load_native<int>(CMSG_DATA(rights)), "cannot take a memif client's file");
  }
  return message;
}

}  // namespace

MemifServer::MemifServer(std::span<const std::string> devices) {
  std::ranges::copy_if(devices, std::back_inserter(devices_), is_memif_server);
  for (const std::string& device : devices_) {
    const std::string address = address_of(device);
    if (listeners_.contains(address)) continue;
    const FileDescriptor bound(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "no socket");
    sockaddr_un name{AF_UNIX, {}};
    address.copy(name.sun_path, address.size());
    if (bind(bound.get(), reinterpret_cast<sockaddr*>(&name),
             offsetof(sockaddr_un, sun_path) + address.size()) != 0 ||
        listen(bound.get(), static_cast<int>(devices.size())) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot serve " + printable(device));
    }
    listeners_.try_emplace(address, dup(bound.get()), "no socket");
  }
}

MemifServer::~MemifServer() {
  for (const auto& [address, listener] : listeners_) {
    if (address.front() != '\0') unlink(address.c_str());
  }
}

std::unique_ptr<MemifPort> MemifServer::await_client(const std::string& device, Instant deadline) {
  const std::string address = address_of(device);
  pollfd listener{listeners_.at(address).get(), POLLIN, 0};
  while (!clients_.contains(device)) {
    if (Clock::now() > deadline) {
      throw std::runtime_error(printable(device) +
                               " has no client; start the daemon, with the same socket and id");
    }
    if (poll(&listener, 1, 100) == 1) shake_hands(address, listener.fd);
  }
  return std::move(clients_[device]);
}

const std::string& MemifServer::device_for(const std::string& address, uint32_t id,
                                           std::string_view secret) const {
  for (const std::string& device : devices_) {
    if (address_of(device) != address || clients_.contains(device) ||
        parse_unsigned(argument_of(device, "id").value_or("0")) != id) {
      continue;
    }
    if (argument_of(device, "secret").value_or(std::string(secret)) == secret) return device;
    fail_handshake("its secret is wrong");
  }
  fail_handshake(fmt::format("no free port of the tester has id={}", id));
}

void MemifServer::shake_hands(const std::string& address, int listener) {
  auto port = std::make_unique<MemifPort>(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  const int connection = port->connection();
  constexpr timeval kPatience{30, 0};
  setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &kPatience, sizeof kPatience);
  MemifMessage hello{MemifMessage::kHello, {}};
  store_native(hello.body.data(), MemifMessage::Hello{{"warpseal-bench"},
                                                      kMemifVersion,
                                                      kMemifVersion,
                                                      kMaxRegions - 1,
                                                      limits::kLanes - 1,
                                                      limits::kLanes - 1,
                                                      kMaxLog2Slots});
  send_message(connection, hello);

  std::optional<FileDescriptor> file;
  const MemifMessage first = receive_message(connection, file);
  const auto init = first.as<MemifMessage::Init>();
  if (first.type != MemifMessage::kInit || init.version != kMemifVersion || init.mode != 0) {
    fail_handshake("it does not use Ethernet with version 2.0");
  }
  const std::string& device = device_for(
      address, init.id, {init.secret.data(), strnlen(init.secret.data(), init.secret.size())});
  const Mac own{2, 0, 0, 0, 0xfe, static_cast<uint8_t>(init.id)};
  port->use_mac(parse_mac(argument_of(device, "mac").value_or("")).value_or(own));

  // Regions and rings come in the order of their numbers.
  for (size_t messages = 0; messages <= kMaxRegions + 2 * limits::kLanes; ++messages) {
    send_message(connection, {MemifMessage::kAck, {}});
    file.reset();
    const MemifMessage message = receive_message(connection, file);
    const auto ring = message.as<MemifMessage::AddRing>();
    if (message.type == MemifMessage::kAddRegion && file) {
      port->add_region(file->get(), message.as<MemifMessage::AddRegion>().bytes);
    } else if (message.type == MemifMessage::kAddRing && ring.log2_slots <= kMaxLog2Slots) {
      port->add_ring((ring.is_from_client & 1) != 0, ring.region, ring.offset,
                     size_t{1} << ring.log2_slots);
    } else if (message.type == MemifMessage::kConnect) {
      send_message(connection, {MemifMessage::kConnected, {}});
      clients_[device] = std::move(port);
      return;
    } else {
      break;
    }
  }
  fail_handshake("it sent an unexpected message");
}

}  // namespace warpseal::bench::rfc2544
