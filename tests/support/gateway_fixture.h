#pragma once

#include <gmock/gmock.h>

#include <map>

#include "daemon/gateway/gateway.h"
#include "tests/support/engines.h"
#include "tests/support/frames.h"
#include "tests/support/set_clock.h"
#include "tools/testbed/reference_esp.h"
#include "tools/testbed/ring_port.h"
#include "tools/testbed/scratch_folder.h"

namespace warpseal::test {

using Drops = std::map<std::string, uint64_t>;

inline constexpr Mac kHostMac{2, 0, 0, 0, 1, 2};
inline constexpr Mac kPeerMac{2, 0, 0, 0, 2, 2};

inline constexpr std::array kPorts{kPlainPort, kCipherPort};
// For the tests with just these two.
constexpr PortId across(PortId port) {
  return port == kPlainPort ? kCipherPort : kPlainPort;
}
constexpr Direction direction_at(PortId arrival) {
  return arrival == kPlainPort ? Direction::kOutbound : Direction::kInbound;
}

// The real gateway between two ring ports, stepped by the test on a clock of its own:
//
//   host 10.1.0.2 -- 10.1.0.1 [gateway] 192.0.2.1 -- peer 192.0.2.2 -- 10.2.0.0/24
//
// Change `config`, call start(), put frames in and look at what comes out. Each test ends with a
// check that every packet is accounted for and every buffer is back in the pool.
class GatewayTest : public EngineTest {
 protected:
  GatewayTest();
  void TearDown() override;

  TunnelConfig& add_tunnel(const std::string& remote_subnet,
                           std::string_view suite = "aes128gcm16");
  // Adds 2001:db8:1::/64 and 2001:db8::/64 to the links, with the same host numbers, and
  // 2001:db8:2::/64 to the first tunnel.
  void add_ipv6();
  // For the first tunnel.
  void use_outer_ipv6();
  void use_udp();
  void start(size_t lanes = 1) { start_with(engine(), lanes); }
  void start_with(Engine& chosen, size_t lanes = 1);
  // As if an earlier run of the first tunnel had got this far.
  void resume_after(uint64_t sent, uint64_t received);

  void offer_frame(PortId port, const Data& bytes, size_t queue = 0);
  void offer(PortId port, const Data& packet, size_t queue = 0);
  void step();
  // Steps until nothing moves. Time stands still.
  void settle();
  void pass(Duration time);
  std::vector<Data> frames_so_far(PortId port);
  // These settle first, and leave out IPv6's listener reports.
  std::vector<Data> frames_from(PortId port);
  std::vector<Data> packets_from(PortId port);
  Drops drops();
  // For lanes on their own threads: waits until that many have left, and is the supervisor
  // meanwhile.
  std::vector<Data> await_packets(PortId port, size_t count);
  // The one packet that this one becomes, joined if it leaves in fragments.
  Data through(PortId from, const Data& packet);
  TunnelReport tunnel_report(size_t tunnel = 0) {
    return gateway->supervisor().report_tunnels().at(tunnel);
  }
  uint64_t engine_packets() const {
    return gateway->packets_through(EngineKind::kCpu) + gateway->packets_through(EngineKind::kGpu);
  }

  // The peer's end of the SA for packets that arrive on that side.
  ReferenceEsp reference_for(size_t tunnel, PortId port) const;
  Data padded(const Data& payload, uint8_t next_header, size_t extra_padding = 0) const {
    return reference_for(0, kCipherPort).with_trailer(payload, next_header, extra_padding);
  }
  // What the peer would send, and what it would make of our packet.
  Data esp_from_peer(const Data& text, uint64_t sequence, size_t tunnel = 0) const;
  Data outer_around(const Data& esp) const;
  Data from_peer(const Data& inner, uint64_t sequence, size_t tunnel = 0) const;
  Data opened_by_peer(const Data& outer, uint32_t sequence_high = 0, size_t tunnel = 0) const;

  Ip outward{"10.1.0.2", "10.2.0.2"};
  Ip inward{"10.2.0.2", "10.1.0.2"};
  Ip outward6{"2001:db8:1::2", "2001:db8:2::2"};
  Ip inward6{"2001:db8:2::2", "2001:db8:1::2"};
  uint16_t peer_port = 4500;
  Ip outer_from_peer{"192.0.2.2", "192.0.2.1", 50};
  std::vector<Data> listener_reports;
  Config config;
  Instant now = Clock::now();
  uint16_t frame_shift = 0;  // from where drivers mostly put a frame in its buffer
  size_t buffers_withheld = 0;
  bool announces = false;  // most tests count every frame
  ScratchFolder state;
  SetClock clock;
  std::deque<std::optional<RingPort>> ports;
  std::optional<Gateway> gateway;

 private:
  void collect();

  std::map<PortId, std::vector<Data>> sent_;
};

inline uint32_t sequence_of(const Data& outer) {
  return load_be32(&outer.at(24));
}

#define WARPSEAL_ON_EACH_ENGINE(suite) \
  INSTANTIATE_TEST_SUITE_P(Engines, suite, testing::Values("cpu", "gpu"), EngineTest::name)

}  // namespace warpseal::test
