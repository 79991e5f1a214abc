#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Policies : public GatewayTest {
 protected:
  Policies() {
    add_ipv6();
    config.ports[kCipherPort].routes.push_back({kAllIpv4, parse_address("192.0.2.2")});
    config.ports[kCipherPort].routes.push_back({kAllIpv6, parse_address("2001:db8::2")});
  }

  Policy& add(Action action, std::optional<uint8_t> protocol = {}, PortRange remote_ports = {}) {
    Policy& policy = config.policies.emplace_back();
    policy.action = action;
    policy.protocol = protocol;
    policy.remote_ports = {remote_ports};
    if (action == Action::kProtect) {
      policy.local_subnets = config.tunnels[0].local_subnets;
      policy.remote_subnets = config.tunnels[0].remote_subnets;
    }
    return policy;
  }

  // For each policy, and then the default.
  std::vector<uint64_t> counts(PortId from) {
    settle();
    std::vector<uint64_t> packets(config.policies.size() + 1);
    for (size_t lane = 0; lane < gateway->lanes().size(); ++lane) {
      for (size_t i = 0; i < packets.size(); ++i)
        packets[i] += gateway->snapshot()->spd->count(i, lane, direction_at(from)).packets.value();
    }
    return packets;
  }

  std::string fate_of(const Data& packet) {
    offer(kPlainPort, packet, queue_++ % gateway->lanes().size());
    const std::vector<Data> sent = packets_from(kCipherPort);
    if (sent.empty()) return "dropped";
    if (sent[0] == forwarded(packet)) return "clear";
    return opened_by_peer(joined(sent)) == forwarded(packet) ? "esp" : "damaged";
  }
  bool comes_in_the_clear(const Data& packet) {
    return through(kCipherPort, packet) == forwarded(packet);
  }
  bool comes_through_the_tunnel(const Data& packet) {
    return through(kCipherPort, from_peer(packet, ++sequence_)) == forwarded(packet);
  }

  static Data to_port(const Ip& ip, uint16_t port) { return ip.around(udp(9, port, Data(20))); }
  static Data from_port(const Ip& ip, uint16_t port) { return ip.around(udp(port, 9, Data(20))); }

 private:
  size_t queue_ = 0;
  uint64_t sequence_ = 0;
};

TEST_P(Policies, ProtectBypassDiscardAndNoMatch) {
  add(Action::kProtect, 17, {100, 199});
  add(Action::kBypass, 17, {53, 53});
  add(Action::kDiscard, 17, {23, 150});
  start(2);
  for (const auto& [out, in] : {std::pair(outward, inward), std::pair(outward6, inward6)}) {
    for (int lane = 0; lane < 2; ++lane) EXPECT_EQ(fate_of(to_port(out, 100)), "esp");
    EXPECT_EQ(fate_of(to_port(out, 53)), "clear");
    EXPECT_EQ(fate_of(to_port(out, 99)), "dropped");
    EXPECT_EQ(fate_of(to_port(out, 200)), "dropped");
    for (const uint16_t port : {199, 53, 99, 200}) {
      EXPECT_EQ(comes_through_the_tunnel(from_port(in, port)), port == 199) << port;
      EXPECT_EQ(comes_in_the_clear(from_port(in, port)), port == 53) << port;
    }
  }
  EXPECT_THAT(counts(kPlainPort), ElementsAre(4, 2, 2, 2));
  EXPECT_THAT(counts(kCipherPort), ElementsAre(2, 2, 4, 2));
  EXPECT_EQ(drops(), (Drops{{"policy", 6}, {"no_tunnel", 6}, {"selector_mismatch", 4}}));
}

TEST_P(Policies, ATunnelThatNoneNamesTakesWhatTheyLeave) {
  add(Action::kDiscard, 17, {23, 23});
  start();
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(fate_of(to_port(outward, 22)), "esp");
    EXPECT_EQ(fate_of(to_port(outward, 23)), "dropped");
    EXPECT_TRUE(comes_through_the_tunnel(from_port(inward, 22)));
    EXPECT_FALSE(comes_through_the_tunnel(from_port(inward, 23)));
    EXPECT_FALSE(comes_in_the_clear(from_port(inward, 22)));
  }
}

TEST_P(Policies, OneTunnelCannotBringAnothersTraffic) {
  add_tunnel("10.2.0.0/24");
  add(Action::kProtect, 17, {1, 1}).tunnel = 1;
  start();
  EXPECT_FALSE(comes_through_the_tunnel(from_port(inward, 1)));
  EXPECT_TRUE(comes_through_the_tunnel(from_port(inward, 2)));
  EXPECT_FALSE(through(kCipherPort, from_peer(from_port(inward, 1), 1, 1)).empty());
  EXPECT_THAT(through(kCipherPort, from_peer(from_port(inward, 2), 2, 1)), IsEmpty());
}

TEST_P(Policies, DirectionsIcmpTypesAndNotices) {
  add(Action::kBypass, 17).inbound = false;
  add(Action::kBypass, 1).local_ports = {{0x0800, 0x08ff}};
  add(Action::kDiscard).notifies = true;
  start();
  EXPECT_EQ(fate_of(to_port(outward, 1)), "clear");
  EXPECT_FALSE(comes_in_the_clear(from_port(inward, 1)));
  EXPECT_THAT(frames_from(kCipherPort), IsEmpty());  // strangers are told nothing
  outward.protocol = inward.protocol = 1;
  EXPECT_TRUE(comes_in_the_clear(inward.around(echo(8, {}))));
  EXPECT_EQ(fate_of(outward.around(echo(8, {}))), "clear");
  EXPECT_EQ(fate_of(outward.around(echo(0, {}))), "dropped");
  EXPECT_EQ(part(packets_from(kPlainPort).at(0), 20, 2), (Data{3, 13}));
}

TEST_P(Policies, LaterFragmentsFollowTheirFirstAndNeverFallThroughToABypass) {
  add(Action::kProtect, 17, {443, 443});
  add(Action::kBypass);
  start();
  for (Ip ip : {outward, outward6}) {
    for (const auto& [port, fate] : {std::pair(443, "esp"), std::pair(53, "clear")}) {
      ++ip.id;
      const auto fragments = in_fragments(ip, udp(9, port, Data(100)), {0, 48});
      EXPECT_EQ(fate_of(fragments[1]), "dropped");
      EXPECT_EQ(fate_of(fragments[0]), fate);
      EXPECT_EQ(fate_of(fragments[1]), fate);
      pass(std::chrono::seconds(3));
      EXPECT_EQ(fate_of(fragments[1]), "dropped");
    }
    EXPECT_EQ(fate_of(ip.around({0, 9, 1})), "dropped");  // too short for its ports
    ip.protocol = 6;
    EXPECT_EQ(fate_of(in_fragments(ip, Data(100), {0, 48})[1]), "clear");
  }
  EXPECT_EQ(drops(), (Drops{{"stray_fragment", 10}}));
}

TEST_P(Policies, OuterFragmentsDoNotPartAnInnerFragmentFromItsFirst) {
  add(Action::kProtect, 17, {443, 443});
  start();
  const auto fragments = in_fragments(outward, udp(9, 443, Data(100)), {0, 48});
  EXPECT_EQ(fate_of(fragments[0]), "esp");
  Ip stranger{"203.0.113.9", "192.0.2.1"};
  for (stranger.id = 0; stranger.id < 4 * limits::kTrackedDatagrams; ++stranger.id) {
    offer(kCipherPort, in_fragments(stranger, udp(9, 4500, Data(100)), {0, 48})[0]);
    if (stranger.id % 1024 == 0) settle();
  }
  settle();
  EXPECT_EQ(fate_of(fragments[1]), "esp");
}

TEST_P(Policies, ExtensionHeadersHideNoPort) {
  add(Action::kProtect, 17, {443, 443});
  add(Action::kBypass);
  start();
  outward6.protocol = 60;
  const Data datagram = hex("1100010400000000") + udp(9, 443, Data(100));
  EXPECT_EQ(fate_of(outward6.around(datagram)), "esp");
  for (const Data& one : in_fragments(outward6, datagram, {0, 48})) EXPECT_EQ(fate_of(one), "esp");
  ++outward6.id;
  for (const Data& one : in_fragments(outward6, datagram, {0, 8}))
    EXPECT_EQ(fate_of(one), "dropped");
}

// RFC 4301 section 6.2.
TEST_P(Policies, AnErrorFromARouterOutsideTheSubnetsGoesTheWayOfWhatItQuotes) {
  start();
  const auto error = [](const char* router, const Ip& offender, const std::string& to) {
    return Ip{router, to, 1}.around_checked(icmp_message(3, 4, 1300, to_port(offender, 1)));
  };
  EXPECT_EQ(fate_of(error("172.16.0.1", inward, inward.source)), "esp");
  EXPECT_EQ(fate_of(error("172.16.0.1", {"10.2.0.2", "10.9.0.2"}, inward.source)), "dropped");
  EXPECT_TRUE(comes_through_the_tunnel(error("172.17.0.1", outward, outward.source)));
  EXPECT_FALSE(comes_through_the_tunnel(error("172.17.0.1", outward, "10.1.0.3")));
  EXPECT_FALSE(
      comes_through_the_tunnel(error("172.17.0.1", {"10.1.0.2", "10.9.0.2"}, outward.source)));
  EXPECT_FALSE(comes_in_the_clear(error("172.17.0.1", outward, outward.source)));
}

TEST_P(Policies, NoBypassShowsAProtectedPacketInAnError) {
  add(Action::kBypass, 1);
  start();
  inward.ttl = 1;
  offer(kCipherPort, from_peer(to_port(inward, 1), 1));
  EXPECT_EQ(part(opened_by_peer(packets_from(kCipherPort).at(0)), 28), to_port(inward, 1));
}

TEST_P(Policies, NoAnswerToWhatCameThroughATunnelIsBypassed) {
  add(Action::kDiscard, 17, {23, 23}).notifies = true;
  add(Action::kProtect, 1).local_ports = {{0x0800, 0x08ff}};
  add(Action::kBypass, 1);
  start();
  offer(kCipherPort, from_peer(from_port(inward, 23), 1));
  offer(kCipherPort, from_peer(Ip{"10.2.0.2", "10.1.0.1", 1}.around(echo(8, Data(9))), 2));
  offer(kPlainPort,
        Ip{"10.1.0.2", "10.2.0.2", 1}.around_checked(icmp_message(3, 3, 0, from_port(inward, 23))));
  EXPECT_THAT(frames_from(kCipherPort), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"policy", 2}, {"no_tunnel", 1}}));
}

TEST_P(Policies, ErrorsFollowWhatTheyQuotePastAFinalDiscardButOpenNothing) {
  add(Action::kDiscard, 1).local_ports = {{0x0b00, 0x0bff}};
  add(Action::kProtect, 17, {443, 443});
  add(Action::kBypass, 17, {53, 53});
  add(Action::kBypass, 17, {514, 514}).inbound = false;
  add(Action::kDiscard);
  start();
  const auto error = [](uint8_t type, const Ip& offender, const Data& quote) {
    return Ip{"172.16.0.1", offender.source, 1}.around_checked(icmp_message(type, 0, 0, quote));
  };
  EXPECT_EQ(fate_of(error(3, inward, from_port(inward, 443))), "esp");
  EXPECT_EQ(fate_of(error(11, inward, from_port(inward, 443))), "dropped");
  EXPECT_TRUE(comes_in_the_clear(error(3, outward, to_port(outward, 53))));
  EXPECT_FALSE(comes_in_the_clear(error(5, outward, to_port(outward, 53))));
  EXPECT_FALSE(comes_in_the_clear(error(3, outward, to_port(outward, 514))));
}

TEST_P(Policies, AFragmentWhoseOffsetWouldWrapIsNotCut) {
  start();
  inward.fragment = 8007;
  EXPECT_THAT(through(kCipherPort, from_peer(inward.sized(1600), 1)), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"malformed", 1}}));
}

TEST_P(Policies, TenThousandAgreeWithAPlainSearch) {
  const auto dice_for = [](uint64_t seed) { return noise(8, seed); };
  for (uint64_t i = 0; i < 10000; ++i) {
    const Data dice = dice_for(i);
    Policy& policy =
        add(dice[0] % 2 == 0 ? Action::kBypass : Action::kDiscard, dice[1] % 2 == 0 ? 6 : 17,
            {dice[2], static_cast<uint16_t>(dice[2] + dice[3] % 32)});
    const Ipv4 host{0xac100000U | (dice[4] % 16) << 8 | dice[5]};
    policy.remote_subnets = {Prefix{host, static_cast<uint8_t>(28 + dice[6] % 5)}.network()};
  }
  start();
  std::vector<uint64_t> expected(config.policies.size() + 1);
  for (uint64_t i = 0; i < 2000; ++i) {
    const Data dice = dice_for(~i);
    const Ip ip{"10.1.0.2", fmt::format("172.16.{}.{}", dice[0] % 16, dice[1]),
                static_cast<uint8_t>(dice[2] % 2 == 0 ? 6 : 17)};
    const Address destination = *parse_address(ip.destination);
    const auto matches = [&](const Policy& policy) {
      return policy.protocol == ip.protocol && policy.remote_subnets[0].contains(destination) &&
             policy.remote_ports[0].first <= dice[3] && dice[3] <= policy.remote_ports[0].last;
    };
    ++expected[std::ranges::find_if(config.policies, matches) - config.policies.begin()];
    offer(kPlainPort, to_port(ip, dice[3]));
  }
  EXPECT_EQ(counts(kPlainPort), expected);
  EXPECT_THAT(expected.back(), testing::AllOf(testing::Gt(200U), testing::Lt(1800U)));
}

WARPSEAL_ON_EACH_ENGINE(Policies);

}  // namespace
}  // namespace warpseal::test
