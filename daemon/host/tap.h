#pragma once

#include <thread>

#include "common/file.h"
#include "pipeline/io/host_queues.h"
#include "pipeline/io/port.h"

namespace warpseal::host {

// A TAP device with a port's MAC address and MTU, and the thread that moves its frames.
class Tap {
 public:
  // It makes the device, which then ends with it, or opens one that is there. Throws.
  Tap(const std::string& name, const Port& port, const HostQueues& queues, const PacketPool& pool);

  unsigned index() const { return index_; }

 private:
  void run(const std::stop_token& stop) const;
  void read_frames() const;

  const HostQueues& queues_;
  const PacketPool& pool_;
  size_t max_frame_bytes_;
  FileDescriptor device_;
  unsigned index_;
  std::jthread thread_;
};

}  // namespace warpseal::host
