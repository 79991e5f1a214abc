#pragma once

#include <thread>

#include "common/file.h"
#include "pipeline/io/host_queues.h"
#include "pipeline/io/linux_interface.h"
#include "pipeline/io/port.h"

namespace warpseal::host {

// A TAP device with a port's MAC address, MTU and carrier, and the thread that moves its frames.
class Tap {
 public:
  // It makes the device, which then ends with it, or opens one that is there. Throws.
  Tap(const std::string& name, const Port& port, const HostQueues& queues, const PacketPool& pool);

  unsigned index() const { return interface_.index(); }
  // It has been deleted, or moved to another network namespace.
  bool is_removed() const { return interface_.read().status == LinkState::kRemoved; }
  // Passes on any change in the port's link state or MTU. Throws, once for each change.
  void mirror_port();

 private:
  void run(const std::stop_token& stop) const;
  void read_frames() const;

  const Port& port_;
  const HostQueues& queues_;
  const PacketPool& pool_;
  size_t max_frame_bytes_;
  FileDescriptor device_;
  LinuxInterface interface_;
  uint16_t mtu_;
  bool has_carrier_ = true;
  std::jthread thread_;
};

}  // namespace warpseal::host
