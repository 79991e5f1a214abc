// The lanes' end of the host ports. The test stands in for the TAP device.
#include "tests/support/negotiated_fixture.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class HostPorts : public NegotiatedTest {
 protected:
  HostPorts() {
    config.ports[kPlainPort].host_interface = "plain";
    config.ports[kCipherPort].host_interface = "cipher";
  }

  std::vector<Data> to_linux(PortId port) {
    settle();
    std::vector<Data> packets;
    while (rte_mbuf* packet = gateway->host_queues(port)->to_host.take()) {
      packets.push_back(part(frame_of(packet), kEthernetBytes));
      rte_pktmbuf_free(packet);
    }
    return packets;
  }
  void from_linux(PortId port, const Data& packet) {
    const Data bytes = frame({}, {}, ether_type_of(packet), packet);
    rte_mbuf* buffer = gateway->pool().allocate(bytes.size());
    std::ranges::copy(bytes, frame_of(buffer).begin());
    ASSERT_TRUE(gateway->host_queues(port)->from_host.put(buffer));
    pass(10ms);
  }

  const Ip to_us{"192.0.2.2", "192.0.2.1"};
  const Ip from_us{"192.0.2.1", "192.0.2.2"};
  const Data ike = udp(4500, 4500, Data(4) + noise(100, 1));
};

TEST_P(HostPorts, IkeReachesLinuxWithAndWithoutAnSaAndEspDoesNot) {
  start();
  Child child{0x100};
  child.ends.in_udp = true;
  outer_from_peer.protocol = 17;
  for (const bool has_sa : {false, true}) {
    if (has_sa) add(child);
    const std::vector<Data> sent{to_us.around_checked(udp(500, 500, noise(100, 1))),
                                 to_us.around_checked(ike)};
    for (const Data& packet : sent) offer(kCipherPort, packet);
    offer(kCipherPort, sealed(child, inward.sized(60), 1));
    offer(kCipherPort, to_us.around_checked(udp(4500, 4500, {0xff})));
    EXPECT_EQ(to_linux(kCipherPort), sent);
    EXPECT_THAT(packets_from(kPlainPort), SizeIs(has_sa ? 1 : 0));
  }
}

TEST_P(HostPorts, IkeInFragmentsCrossesBothWays) {
  start(2);
  const Data message = udp(4500, 4500, Data(4) + noise(3000, 1));
  for (const Data& one : in_fragments(to_us, message, {0, 1480, 2960})) offer(kCipherPort, one);
  EXPECT_EQ(part(to_linux(kCipherPort).at(0), 20), message);
  const std::vector<Data> fragments = in_fragments(from_us, message, {0, 1480, 2960});
  for (const Data& one : fragments) from_linux(kCipherPort, one);
  EXPECT_EQ(packets_from(kCipherPort), fragments);
}

TEST_P(HostPorts, RoutingProtocolsPassUntouchedAndNothingElseDoes) {
  start();
  const auto between = [](const char* from, const char* to) {
    return std::vector{Ip{from, to, 6, 255}.around_checked(tcp(179, 40000, 0x12)),
                       Ip{from, to, 17, 255}.around_checked(udp(49152, 3784, Data(24))),
                       Ip{from, to, 112, 255}.sized(40)};
  };
  for (const Data& packet : between("10.1.0.2", "10.1.0.1")) offer(kPlainPort, packet);
  EXPECT_EQ(to_linux(kPlainPort), between("10.1.0.2", "10.1.0.1"));
  for (const Data& packet : between("10.1.0.1", "10.1.0.2")) from_linux(kPlainPort, packet);
  EXPECT_EQ(packets_from(kPlainPort), between("10.1.0.1", "10.1.0.2"));

  constexpr Mac kGroup{1, 0, 0x5e, 0, 0, 18};
  const Data heard = Ip{"10.1.0.2", "224.0.0.18", 112, 255}.sized(40);
  offer_frame(kPlainPort, frame(kGroup, kHostMac, 0x0800, heard));
  EXPECT_THAT(to_linux(kPlainPort), ElementsAre(heard));
  const Data said = Ip{"10.1.0.1", "224.0.0.18", 112, 255}.sized(40);
  from_linux(kPlainPort, said);
  EXPECT_THAT(frames_from(kPlainPort),
              ElementsAre(frame(kGroup, gateway->port(kPlainPort).mac(), 0x0800, said)));

  offer(kPlainPort, Ip{"10.1.0.2", "10.1.0.1", 6}.around_checked(tcp(40000, 22, 2)));
  offer(kPlainPort, between("10.1.0.2", "10.9.0.1")[0]);
  EXPECT_THAT(to_linux(kPlainPort), IsEmpty());
}

TEST_P(HostPorts, LinuxCannotSendProtectedPacketsInTheClear) {
  start();
  const Data bgp = Ip{"10.1.0.1", "10.2.0.1", 6}.around_checked(tcp(40000, 179, 0x10));
  from_linux(kCipherPort, bgp);
  from_linux(kCipherPort, outward.around_checked(ike));
  from_linux(kCipherPort, from_us.around_checked(udp(53, 53, {})));
  from_linux(kCipherPort, Ip{"192.0.2.1", "192.0.2.2", 1}.around_checked(
                              icmp_message(3, 3, 0, outward.sized(60))));
  from_linux(kPlainPort, bgp);
  EXPECT_THAT(frames_from(kCipherPort), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"host_refused", 4}, {"no_sa", 1}}));

  add({0x100});
  from_linux(kPlainPort, bgp);
  EXPECT_EQ(opened({0x100}, packets_from(kCipherPort).at(0)), forwarded(bgp));
  const Data answer = Ip{"10.2.0.1", "10.1.0.1", 6}.around_checked(tcp(179, 40000, 0x10));
  offer(kCipherPort, sealed({0x100}, answer, 1));
  EXPECT_THAT(to_linux(kPlainPort), ElementsAre(answer));
}

TEST_P(HostPorts, WhereATunnelCoversTheCipherAddressOnlyIkeLeavesBesideIt) {
  config.tunnels[0].local_subnets = config.tunnels[0].remote_subnets = {kAllIpv4};
  config.ports[kCipherPort].routes.push_back({kAllIpv4, parse_address("192.0.2.2")});
  start();
  const Ip far{"192.0.2.1", "10.2.0.2"};
  from_linux(kCipherPort, Ip{far.source, far.destination, 1}.around_checked(echo(8, Data(8))));
  for (const Data& one : in_fragments(from_us, udp(53, 53, Data(2000)), {0, 1480}))
    from_linux(kCipherPort, one);
  for (const Data& one : in_fragments(far, udp(49152, 3784, Data(2000)), {0, 1480}))
    from_linux(kCipherPort, one);
  const std::vector passing{far.around_checked(ike),
                            from_us.around_checked(udp(49152, 3784, Data(24)))};
  for (const Data& packet : passing) from_linux(kCipherPort, packet);
  EXPECT_EQ(packets_from(kCipherPort), passing);
}

TEST_P(HostPorts, AFloodOfIkeIsCutAndStarvesNothingElse) {
  config.ports[kCipherPort].host_rate = 100;
  start();
  for (int i = 0; i < 1000; ++i) offer(kCipherPort, to_us.around_checked(ike));
  offer(kCipherPort, to_us.around_checked(udp(49152, 3784, Data(24))));
  EXPECT_THAT(to_linux(kCipherPort), SizeIs(101));
  pass(100ms);
  for (int i = 0; i < 100; ++i) offer(kCipherPort, to_us.around_checked(ike));
  EXPECT_THAT(to_linux(kCipherPort), SizeIs(10));
  EXPECT_EQ(drops(), (Drops{{"host_rate", 990}}));
}

INSTANTIATE_TEST_SUITE_P(Engines, HostPorts, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
