#pragma once

#include <rte_ring.h>

#include "common/dpdk.h"
#include "common/limits.h"
#include "pipeline/io/packet.h"

namespace warpseal {

// Frames between the lanes and one port's TAP device, or the tunnels' TUN devices, so that no lane
// makes a system call.
class HostQueues {
 public:
  static constexpr size_t kBuffersNeeded = 2 * limits::kHostQueuePackets;

  // Any thread puts in, and one takes out.
  class Queue {
   public:
    Queue()
        : ring_(created_by_dpdk(
              rte_ring_create(unique_dpdk_name("host").c_str(), limits::kHostQueuePackets,
                              SOCKET_ID_ANY, RING_F_SC_DEQ),
              "a host port's queue")) {}

    bool put(rte_mbuf* frame) const { return rte_ring_enqueue(ring_.get(), frame) == 0; }
    bool is_full() const { return rte_ring_full(ring_.get()) != 0; }
    size_t room() const { return rte_ring_free_count(ring_.get()); }
    // Null if there is none.
    rte_mbuf* take() const {
      void* frame = nullptr;
      return rte_ring_dequeue(ring_.get(), &frame) == 0 ? static_cast<rte_mbuf*>(frame) : nullptr;
    }
    void clear() const {
      while (rte_mbuf* frame = take()) rte_pktmbuf_free(frame);
    }

   private:
    DpdkPointer<rte_ring, rte_ring_free> ring_;
  };

  HostQueues(std::string name, unsigned rate)
      : interface(std::move(name)), packets_per_second(rate) {}

  void clear() const {
    to_host.clear();
    from_host.clear();
  }

  const std::string interface;
  const unsigned packets_per_second;
  const Queue to_host;
  const Queue from_host;
};

// All tunnel interfaces share one HostQueues. There, and until it is encrypted, a packet has its
// tunnel's identity in place of MAC addresses.
struct TunnelTag {
  static uint64_t of(const rte_mbuf* packet) {
    return load_native<uint64_t>(frame_of(packet).data());
  }
  static void put(rte_mbuf* packet, uint64_t identity) {
    store_native(frame_of(packet).data(), identity);
  }
};

}  // namespace warpseal
