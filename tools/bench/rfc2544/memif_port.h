#pragma once

#include <deque>

#include "common/file.h"
#include "tools/bench/rfc2544/memif_ring.h"
#include "tools/bench/rfc2544/tester_port.h"

namespace warpseal::bench::rfc2544 {

// The server's end of a memif, which copies frames into and out of the client's buffers. DPDK's
// driver does that on one core for each queue, and all of a tunnel's frames use one queue.
class MemifPort final : public TesterPort {
 public:
  // Takes the connection over, and keeps it so that the client's link stays up.
  explicit MemifPort(int connection) : connection_(connection, "cannot accept a memif client") {}
  ~MemifPort() override;
  MemifPort(const MemifPort&) = delete;
  MemifPort& operator=(const MemifPort&) = delete;

  // For the handshake. These throw if what the client offers is unusable.
  int connection() const { return connection_.get(); }
  void add_region(int file, size_t bytes);
  void add_ring(bool is_from_client, size_t region, size_t offset, size_t slots);
  void use_mac(const Mac& mac) { mac_ = mac; }
  bool has_queues(size_t queues) const {
    return to_client_.size() == queues && from_client_.size() == queues;
  }
  size_t queues() const { return to_client_.size(); }

  Mac mac() const override { return mac_; }
  std::optional<double> link_gbps() const override { return 100; }  // as DPDK's driver says
  bool has_gateways_buffers() const override { return true; }
  size_t send(uint16_t queue, const Frames& frames) override;
  void receive(uint16_t queue, const std::function<void(Bytes)>& read) override;
  void check() const override;

 private:
  // Empty if the slot does not have so many bytes.
  Bytes buffer_of(const MemifRing::Slot& slot, size_t bytes);

  FileDescriptor connection_;
  Mac mac_{};
  std::vector<Bytes> regions_;
  std::deque<MemifRing> to_client_;
  std::deque<MemifRing> from_client_;
  std::atomic<bool> has_bad_buffer_{false};
};

}  // namespace warpseal::bench::rfc2544
