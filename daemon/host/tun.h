#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "common/file.h"
#include "pipeline/io/host_queues.h"
#include "pipeline/io/packet_pool.h"

namespace warpseal::host {

// A new TUN device without a carrier, which ends with this. Its methods throw.
class Tun {
 public:
  explicit Tun(const std::string& name);

  int descriptor() const { return device_.get(); }
  unsigned index() const { return index_; }
  void set_carrier(bool has_carrier) const;

  // While it is false, the relay discards the device's packets.
  mutable std::atomic<bool> may_relay{false};

 private:
  FileDescriptor device_;
  unsigned index_ = 0;
};

// The one thread that moves the packets of all tunnels' TUN devices.
class TunRelay {
 public:
  TunRelay(const HostQueues& queues, const PacketPool& pool, size_t max_packet_bytes);

  void add(uint64_t tunnel, std::shared_ptr<const Tun> device);
  void remove(uint64_t tunnel);

 private:
  void run(const std::stop_token& stop);
  std::shared_ptr<const Tun> device_of(uint64_t tunnel);
  void read_packets(uint64_t tunnel, const Tun& device) const;

  const HostQueues& queues_;
  const PacketPool& pool_;
  size_t max_packet_bytes_;
  FileDescriptor readable_;
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<const Tun>> devices_;
  std::jthread thread_;
};

}  // namespace warpseal::host
