#pragma once

#include <rte_ring.h>

#include <vector>

#include "common/dpdk.h"
#include "pipeline/io/packet.h"

namespace warpseal {

// An in-memory DPDK port, and its far end. It outlives the gateway that opens device().
class RingPort {
 public:
  static constexpr size_t kMaxQueues = RTE_PMD_RING_MAX_RX_RINGS;

  // `ring_packets` is a power of two; a ring holds one less.
  RingPort(size_t queues, size_t ring_packets);

  const std::string& device() const { return device_; }
  size_t queues() const { return towards_gateway_.size(); }

  // Any thread. Returns how many fitted.
  size_t offer(size_t queue, Burst packets) const {
    return rte_ring_enqueue_burst(towards_gateway_[queue].get(),
                                  reinterpret_cast<void**>(packets.data()), packets.size(),
                                  nullptr);
  }

  // One thread for each queue.
  Burst collect(size_t queue, Burst room) const {
    return room.first(rte_ring_dequeue_burst(
        from_gateway_[queue].get(), reinterpret_cast<void**>(room.data()), room.size(), nullptr));
  }

 private:
  using Ring = DpdkPointer<rte_ring, rte_ring_free>;

  std::vector<Ring> towards_gateway_;
  std::vector<Ring> from_gateway_;
  std::string device_;
};

}  // namespace warpseal
