#pragma once

#include "common/time.h"
#include "pipeline/io/eal.h"
#include "pipeline/io/port.h"
#include "pipeline/net/arp.h"
#include "tools/bench/rfc2544/trial.h"

namespace warpseal::bench::rfc2544 {

struct Wiring {
  std::string send_device;
  std::string receive_device;
  Ipv4 source;
  Ipv4 gateway;
  Ipv4 destination;
};

// One thread that sends UDP to a gateway's plain port, and counts what arrives on another port: the
// gateway's ESP, or the UDP again from a second gateway. A process has one.
class Tester {
 public:
  // Throws if the gateway does not answer.
  explicit Tester(const Wiring& wiring);

  std::optional<double> link_gbps() const { return sender_.link_gbps(); }
  Trial run(const FrameSizes& sizes, double per_second, Duration time);

 private:
  using Headers = std::array<uint8_t, 42>;

  void find_gateway();
  Headers headers_for(uint16_t frame_bytes) const;
  // Returns how many now count as sent.
  size_t offer(const FrameSizes& sizes, std::span<const Headers> headers, uint64_t first,
               size_t count);
  // Returns how many test frames there were.
  size_t receive(Port& port);
  void answer(Port& port, const Arp& arp);
  void send_arp(Port& port, const Arp& arp, const Mac& to);

  Wiring wiring_;
  Eal eal_;
  std::optional<PacketPool> pool_;  // sized by the ports, but must outlive them
  Port sender_;
  Port receiver_;
  std::optional<Mac> gateway_mac_;
};

}  // namespace warpseal::bench::rfc2544
