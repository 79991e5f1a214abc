#pragma once

#include <rte_ethdev.h>

#include <deque>

#include "tools/bench/receive_queue.h"
#include "tools/bench/transmit_queue.h"
#include "tools/testbed/ring_port.h"

namespace warpseal::bench {

// A DPDK ring port with burst functions of our own, in which a lane gets and frees the buffers. It
// outlives the gateway that opens device(), and the buffers in its queues end with that one's pool.
class BenchPort {
 public:
  BenchPort(size_t queues, size_t receive_descriptors, size_t transmit_descriptors)
      : device_(queues, limits::kBurst) {
    for (size_t i = 0; i < queues; ++i) {
      receive_data_.push_back(&receive_.emplace_back(receive_descriptors));
      transmit_data_.push_back(&transmit_.emplace_back(transmit_descriptors));
    }
  }

  const std::string& device() const { return device_.device(); }
  ReceiveQueue& receive_queue(size_t index) { return receive_[index]; }
  TransmitQueue& transmit_queue(size_t index) { return transmit_[index]; }

  // After the gateway has started the port, which sets the functions, and before its lanes run.
  void install_driver(const PacketPool& pool) {
    for (ReceiveQueue& queue : receive_) queue.use(pool.get());
    for (TransmitQueue& queue : transmit_) queue.use(pool.get());
    uint16_t id = 0;
    check_dpdk(rte_eth_dev_get_port_by_name(device().c_str(), &id), "cannot find a ring port");
    auto& driver = rte_eth_fp_ops[id];
    driver.rxq.data = receive_data_.data();
    driver.txq.data = transmit_data_.data();
    driver.rx_pkt_burst = [](void* queue, rte_mbuf** room, uint16_t count) -> uint16_t {
      return static_cast<ReceiveQueue*>(queue)->receive({room, count});
    };
    driver.tx_pkt_burst = [](void* queue, rte_mbuf** frames, uint16_t count) -> uint16_t {
      return static_cast<TransmitQueue*>(queue)->transmit({frames, count});
    };
  }

 private:
  RingPort device_;
  std::deque<ReceiveQueue> receive_;
  std::deque<TransmitQueue> transmit_;
  std::vector<void*> receive_data_;
  std::vector<void*> transmit_data_;
};

}  // namespace warpseal::bench
