#pragma once

#include <fmt/format.h>

#include <mutex>

#include "pipeline/io/dma_memory.h"
#include "pipeline/io/port.h"
#include "tools/bench/rfc2544/tester_port.h"

namespace warpseal::bench::rfc2544 {

// A NIC or a virtual device, by its DPDK driver.
class DpdkPort final : public TesterPort {
 public:
  DpdkPort(const std::string& device, uint16_t mtu, uint16_t queues)
      : port_({.device = device, .mtu = mtu, .queues = queues}, queues), senders_(queues) {
    if (port_.receive_queues() != queues || port_.transmit_queues() != queues) {
      throw std::runtime_error(
          fmt::format("--queues is {}, but the port is {}", queues, port_.description()));
    }
  }

  Port& port() { return port_; }
  // The pool outlives it.
  void start(const PacketPool& pool, Port::RxMode mode) { port_.start(*(pool_ = &pool), mode); }

  Mac mac() const override { return port_.mac(); }
  std::optional<double> link_gbps() const override { return port_.link_gbps(); }
  bool has_gateways_buffers() const override { return false; }

  size_t send(uint16_t queue, const Frames& frames) override {
    std::array<rte_mbuf*, kMaxBurst> room;
    const Burst packets = Burst(room).first(frames.lengths.size());
    if (rte_pktmbuf_alloc_bulk(pool_->get(), packets.data(), packets.size()) != 0) return 0;
    const std::lock_guard lock(senders_[queue]);
    frames.begin(packets.size());
    for (size_t i = 0; i < packets.size(); ++i) {
      set_frame(packets[i], {frame_of(packets[i]).data(), frames.lengths[i]});
      frames.write(i, frame_of(packets[i]));
    }
    const size_t taken = port_.transmit(queue, packets);
    rte_pktmbuf_free_bulk(packets.data() + taken, packets.size() - taken);
    return port_.name().starts_with("net_memif") ? packets.size() : taken;
  }

  void receive(uint16_t queue, const std::function<void(Bytes)>& read) override {
    std::array<rte_mbuf*, 2 * kMaxBurst> room;
    const Burst packets = port_.receive(queue, room);
    for (const rte_mbuf* packet : packets) read(frame_of(packet));
    rte_pktmbuf_free_bulk(packets.data(), packets.size());
  }

 private:
  Port port_;
  const PacketPool* pool_ = nullptr;
  std::vector<std::mutex> senders_;  // by queue; any thread may answer ARP
};

}  // namespace warpseal::bench::rfc2544
