#pragma once

#include <functional>
#include <optional>

#include "common/address.h"
#include "common/bytes.h"

namespace warpseal::bench::rfc2544 {

// One of the tester's two ports. Any thread may send on any queue.
class TesterPort {
 public:
  static constexpr size_t kMaxBurst = 32;

  struct Frames {
    std::span<const uint16_t> lengths;  // at most kMaxBurst
    // Told how many of them have buffers. A queue's calls come in the order of its frames.
    std::function<void(size_t count)> begin;
    std::function<void(size_t index, Bytes frame)> write;
  };

  virtual ~TesterPort() = default;

  virtual Mac mac() const = 0;
  virtual std::optional<double> link_gbps() const = 0;
  // Whether the buffers are the gateway's own. Then the tester has to write every byte, as a NIC
  // would, and several threads may receive on one queue.
  virtual bool has_gateways_buffers() const = 0;

  // Returns how many count as sent. A NIC refuses what its own link has no time for. memif's ring
  // is the gateway's, so what finds it full is sent and lost, as on a wire.
  virtual size_t send(uint16_t queue, const Frames& frames) = 0;
  // Up to two bursts.
  virtual void receive(uint16_t queue, const std::function<void(Bytes frame)>& read) = 0;
  // Throws if the port has met a fault.
  virtual void check() const {}
};

}  // namespace warpseal::bench::rfc2544
