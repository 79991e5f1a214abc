#pragma once

#include <map>
#include <memory>

#include "common/time.h"
#include "tools/bench/rfc2544/memif_port.h"

namespace warpseal::bench::rfc2544 {

// Connects the clients of the memif devices that have role=server, by version 2.0 of the protocol.
class MemifServer {
 public:
  // Listens at once. It takes the devices as DPDK's driver would, and leaves other devices alone.
  explicit MemifServer(std::span<const std::string> devices);
  ~MemifServer();
  MemifServer(const MemifServer&) = delete;
  MemifServer& operator=(const MemifServer&) = delete;

  // Throws if that device's client has not connected by the deadline.
  std::unique_ptr<MemifPort> await_client(const std::string& device, Instant deadline);

 private:
  void shake_hands(const std::string& address, int listener);
  const std::string& device_for(const std::string& address, uint32_t id,
                                std::string_view secret) const;

  std::vector<std::string> devices_;
  std::map<std::string, FileDescriptor> listeners_;  // by address; an abstract one begins with 0
  std::map<std::string, std::unique_ptr<MemifPort>> clients_;  // by device
};

}  // namespace warpseal::bench::rfc2544
