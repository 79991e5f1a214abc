#pragma once

#include <deque>

#include "pipeline/io/eal.h"
#include "pipeline/net/arp.h"
#include "tools/bench/rfc2544/dpdk_port.h"
#include "tools/bench/rfc2544/duties.h"
#include "tools/bench/rfc2544/esp_sealer.h"
#include "tools/bench/rfc2544/stopwatch.h"
#include "tools/bench/rfc2544/trial.h"

namespace warpseal::bench::rfc2544 {

struct Wiring {
  std::string send_device;
  std::string receive_device;
  Ipv4 source;
  Ipv4 gateway;
  Ipv4 destination;
  uint16_t queues = 1;                      // of each port
  ByDirection<uint16_t> senders{1, 0};      // the queues that send UDP, and those that send ESP
  std::vector<unsigned> cores = {};         // none: one thread that the kernel places
  std::optional<TunnelConfig> tunnel = {};  // for sending ESP
};

// Sends UDP to a gateway's plain port, and counts what arrives on another port: the gateway's ESP,
// or the UDP again from a second gateway. As the tunnel's peer, it can also send ESP the other way.
// A process has one.
class Tester {
 public:
  // Opens the ports, and uses no queue yet. A memif server waits for its client.
  explicit Tester(Wiring wiring);

  // Before any trial. Throws if the gateway does not answer.
  void find_gateway();
  std::optional<double> link_gbps() const { return sides_.outbound.port->link_gbps(); }
  size_t threads() const { return duties_.size(); }
  // Each direction that is tested gets an equal part of the rate.
  Trial run(const FrameSizes& sizes, double per_second, Duration time);

 private:
  // A port, from which the frames of one direction leave.
  struct Side {
    std::unique_ptr<TesterPort> port;
    Ipv4 own = {};
    std::optional<Ipv4> gateway = {};  // none: its MAC address is not needed
    std::optional<Mac> gateway_mac = {};
  };
  // One queue's frames during a trial. They take the sizes in turn.
  struct Sender {
    Duty duty;
    double per_second;
    std::vector<std::vector<uint8_t>> plain_frames = {};
    std::deque<EspSealer> sealers = {};
    size_t turn = 0;
    double owed = 1;
  };

  void open_ports();
  void make_pool(std::span<DpdkPort* const> ports);
  Sender make_sender(const Duty& duty, const FrameSizes& sizes, double per_second) const;
  void find_mac(Side& side, std::string_view flags);
  void find_sequence_number();
  void send_due(Sender& sender, Duration since_last, Instant now, Stopwatch& stopwatch);
  // Returns how many now count as sent.
  size_t offer(Sender& sender, size_t count, uint64_t sequence_step = 1);
  // Returns how many test frames there were.
  size_t receive(Side& side, uint16_t queue);
  size_t receive_for(Side& side, Duration time);
  void answer(Side& side, const Arp& arp);
  static void send_arp(Side& side, const Arp& arp, const Mac& to);

  Wiring wiring_;
  Eal eal_;
  std::optional<PacketPool> pool_;  // sized by the ports, but must outlive them
  ByDirection<Side> sides_;
  std::vector<std::vector<Duty>> duties_;  // by thread
  bool has_found_gateway_ = false;
  alignas(64) std::atomic<uint64_t> last_sequence_{0};
};

}  // namespace warpseal::bench::rfc2544
