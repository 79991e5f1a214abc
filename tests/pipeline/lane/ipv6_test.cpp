#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Ipv6 : public GatewayTest {
 protected:
  Ipv6() { add_ipv6(); }

  const Mac& own() const { return gateway->port(kCipherPort).mac(); }
  static Data discovery(const char* from, const char* to, uint8_t type, uint8_t flags,
                        const char* target, const Data& options, uint8_t hops = 255) {
    return Ip{from, to, 58, hops}.around_checked(
        icmp_message(type, 0, uint32_t{flags} << 24, address(target) + options));
  }
  static Data mac_option(uint8_t kind, const Mac& mac) { return Data{kind, 1} + part(mac, 0); }
  Data solicitation_for_peer(const Mac& mac, const char* to) const {
    return frame(mac, own(), 0x86dd,
                 discovery("2001:db8::1", to, 135, 0, "2001:db8::2", mac_option(1, own())));
  }
  void advertise(uint8_t flags, const Data& options) {
    offer(kCipherPort, discovery("2001:db8::2", "2001:db8::1", 136, flags, "2001:db8::2", options));
    settle();
  }

  void expect_both_inner_versions_cross(size_t outer_header) {
    start(2);
    uint64_t sequence = 0;
    for (const auto& [out, in] : {std::pair(outward, inward), std::pair(outward6, inward6)}) {
      for (const size_t size : {40, 41, 100, 1400}) {
        const Data outer = through(kPlainPort, out.sized(size));
        Ip expected{outer_from_peer.destination, outer_from_peer.source, 50};
        expected.id = load_be16(&outer.at(4));
        expected.fragment = out.is_ipv6() && size > 1280 ? 0x4000 : 0;
        EXPECT_EQ(outer, expected.around(part(outer, outer_header)));
        EXPECT_EQ(opened_by_peer(outer), forwarded(out.sized(size)));
        EXPECT_EQ(through(kCipherPort, from_peer(in.sized(size), ++sequence)),
                  forwarded(in.sized(size)));
      }
    }
  }

  const Mac solicited_{0x33, 0x33, 0xff, 0, 0, 1};
};

TEST_P(Ipv6, BothVersionsCrossInIpv4) {
  expect_both_inner_versions_cross(20);
}

TEST_P(Ipv6, BothVersionsCrossInIpv6) {
  use_outer_ipv6();
  expect_both_inner_versions_cross(40);
}

TEST_P(Ipv6, TheTwoVersionsKeepTheirOrderInOneTunnel) {
  start();
  const auto packet = [&](size_t i) { return (i % 3 == 0 ? outward6 : outward).sized(100, i); };
  for (size_t i = 0; i < 300; ++i) offer(kPlainPort, packet(i));
  const std::vector<Data> sent = packets_from(kCipherPort);
  ASSERT_EQ(sent.size(), 300U);
  for (size_t i = 0; i < sent.size(); ++i) ASSERT_EQ(opened_by_peer(sent[i]), forwarded(packet(i)));
}

TEST_P(Ipv6, NeitherVersionPassesForTheOther) {
  config.tunnels[0].local_subnets = config.tunnels[0].remote_subnets = {kAllIpv4};
  start();
  through(kPlainPort, outward.sized(60));
  through(kCipherPort, from_peer(inward.sized(60), 1));
  offer(kPlainPort, outward6.sized(60));
  offer(kCipherPort, from_peer(inward6.sized(60), 2));
  offer(kCipherPort, outer_around(esp_from_peer(padded(inward.sized(60), 41), 3)));
  offer(kCipherPort, outer_around(esp_from_peer(padded(inward6.sized(60), 4), 4)));
  EXPECT_EQ(drops(), (Drops{{"no_tunnel", 1}, {"selector_mismatch", 1}, {"malformed", 2}}));
}

TEST_P(Ipv6, WhatBelongsToOneLinkStaysThere) {
  config.tunnels[0].local_subnets = config.tunnels[0].remote_subnets = {kAllIpv6};
  config.ports[kPlainPort].routes.push_back({kAllIpv6, parse_address("2001:db8:1::2")});
  start();
  uint64_t sequence = 0;
  for (const Ip& ip :
       {Ip{"fe80::2", "2001:db8:2::2"}, Ip{"2001:db8:1::2", "fe80::9"}, Ip{"::", "2001:db8:2::2"},
        Ip{"2001:db8:1::2", "ff05::1"}, Ip{"::1", "2001:db8:2::2"}}) {
    offer(kPlainPort, ip.sized(60));
    offer(kCipherPort, from_peer(ip.sized(60), ++sequence));
  }
  EXPECT_EQ(drops(), (Drops{{"no_route", 10}}));
}

TEST_P(Ipv6, TheLastHopGetsTimeExceededFromEitherSide) {
  start();
  outward6.ttl = inward6.ttl = 1;
  const auto error_about = [](const Ip& offender) {
    return Ip{"2001:db8:1::1", offender.source, 58, 64, 0xc0}.around_checked(
        icmp_message(3, 0, 0, part(offender.sized(1400), 0, 1232)));
  };
  offer(kPlainPort, outward6.sized(1400));
  EXPECT_THAT(packets_from(kPlainPort), ElementsAre(error_about(outward6)));
  offer(kCipherPort, from_peer(inward6.sized(1400), 1));
  EXPECT_EQ(opened_by_peer(packets_from(kCipherPort).at(0)), forwarded(error_about(inward6)));

  offer(kPlainPort, Ip{outward6.source, outward6.destination, 58, 1}.around_checked(
                        icmp_message(1, 0, 0, noise(60, 0))));
  EXPECT_THAT(frames_from(kPlainPort), IsEmpty());
}

TEST_P(Ipv6, ExtensionHeadersAreSkippedOutsideAndKeptInside) {
  use_outer_ipv6();
  start();
  // Hop-by-hop, routing with no segments left, a fragment that is whole, destination options.
  const Data chain =
      hex("2b00010400000000"
          "2c00000000000000"
          "3c00000012345678");
  inward6.protocol = outer_from_peer.protocol = 0;
  inward6.options = chain + hex("1100010400000000");
  outer_from_peer.options = chain + hex("3200010400000000");
  EXPECT_EQ(through(kCipherPort, from_peer(inward6.sized(200), 1)), forwarded(inward6.sized(200)));
}

TEST_P(Ipv6, AnswersPingUnlessAHeaderForbidsIt) {
  start();
  const Data request = icmp_message(128, 0, 0x12340001, noise(57, 0));
  const auto answer_to = [&](uint8_t first, const char* extension) {
    const Data packet =
        Ip{"2001:db8::2", "2001:db8::1", first, 64, 0, 0, 0, hex(extension)}.around_checked(
            request);
    offer(kCipherPort, packet);
    const std::vector<Data> answers = packets_from(kCipherPort);
    return answers.empty() ? Data() : answers[0];
  };
  const Data reply =
      Ip{"2001:db8::1", "2001:db8::2", 58}.around_checked(Data{129} + part(request, 1));
  EXPECT_EQ(answer_to(58, ""), reply);
  EXPECT_EQ(answer_to(60, "3a001e0400000000"), reply);
  EXPECT_THAT(answer_to(60, "3a005e0400000000"), IsEmpty());
  const auto problem = [](const Data& error) { return part(error, 40, 2) + part(error, 44, 4); };
  EXPECT_EQ(problem(answer_to(60, "3a00009e03000000")), hex("04020000002b"));
  EXPECT_EQ(problem(answer_to(43, "3a00000100000000")), hex("04000000002a"));
}

TEST_P(Ipv6, AnswersSolicitationsThatAreSoundAndForItsAddress) {
  start(2);
  const auto solicit = [&](const char* from, const char* target, const Data& options,
                           uint8_t hops) {
    offer_frame(kCipherPort,
                frame(solicited_, kPeerMac, 0x86dd,
                      discovery(from, "ff02::1:ff00:1", 135, 0, target, options, hops)));
    return frames_from(kCipherPort);
  };
  const auto answer = [&](const Mac& mac, const char* to, uint8_t flags) {
    return frame(mac, own(), 0x86dd,
                 discovery("2001:db8::1", to, 136, flags, "2001:db8::1", mac_option(2, own())));
  };
  const Data source = mac_option(1, kPeerMac);
  EXPECT_THAT(solicit("2001:db8::2", "2001:db8::1", source, 255),
              ElementsAre(answer(kPeerMac, "2001:db8::2", 0xe0)));
  EXPECT_THAT(solicit("::", "2001:db8::1", {}, 255),
              ElementsAre(answer({0x33, 0x33, 0, 0, 0, 1}, "ff02::1", 0xa0)));
  EXPECT_THAT(solicit("2001:db8::2", "2001:db8:1::1", source, 255), IsEmpty());
  EXPECT_THAT(solicit("2001:db8::2", "2001:db8::1", source, 254), IsEmpty());
  EXPECT_THAT(solicit("2001:db8::2", "2001:db8::1", Data(8), 255), IsEmpty());
  EXPECT_THAT(solicit("::", "2001:db8::1", source, 255), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"not_for_us", 1}, {"malformed", 3}}));
}

TEST_P(Ipv6, FindsChecksAndFollowsANeighbour) {
  use_outer_ipv6();
  config.ports[kCipherPort].neighbours.clear();
  start(2);
  const auto next_hop = [&] {
    offer(kPlainPort, outward.sized(100));
    return load_native<Mac>(frames_from(kCipherPort).at(0).data());
  };
  offer(kPlainPort, outward.sized(100));
  EXPECT_THAT(frames_from(kCipherPort),
              ElementsAre(solicitation_for_peer({0x33, 0x33, 0xff, 0, 0, 2}, "ff02::1:ff00:2")));
  advertise(0x60, mac_option(2, kPeerMac));
  EXPECT_EQ(packets_from(kCipherPort).size(), 1U);
  EXPECT_EQ(next_hop(), kPeerMac);

  pass(limits::kNeighbourLifetime + std::chrono::milliseconds(500));
  EXPECT_THAT(frames_from(kCipherPort),
              ElementsAre(solicitation_for_peer(kPeerMac, "2001:db8::2")));
  advertise(0x40, {});  // as Linux answers that
  pass(std::chrono::seconds(5));
  advertise(0x00, mac_option(2, kHostMac));
  EXPECT_EQ(next_hop(), kPeerMac);
  advertise(0x20, mac_option(2, kHostMac));
  EXPECT_EQ(next_hop(), kHostMac);
}

TEST_P(Ipv6, RoutesByLongestPrefixAlsoThroughLinkLocalRouters) {
  const auto route = [&](const char* to, uint8_t router) {
    const Address via{uint64_t{0xfe80} << 48, router};
    config.ports[kPlainPort].routes.push_back({*parse_prefix(to), via});
    config.ports[kPlainPort].neighbours.push_back({via, {2, 0, 0, 0, 0, router}});
  };
  route("2001:db8:1:8::80/121", 12);
  route("::/0", 10);
  route("2001:db8:1:8::/64", 11);
  start();
  uint64_t sequence = 0;
  for (const char* to :
       {"2001:db8:1:9::1", "2001:db8:1:8::7f", "2001:db8:1:8::80", "2001:db8:1::2"}) {
    offer(kCipherPort, from_peer(Ip{inward6.source, to}.sized(60), ++sequence));
  }
  Data routers;
  for (const Data& sent : frames_from(kPlainPort)) routers.push_back(sent[5]);
  EXPECT_THAT(routers, ElementsAre(10, 11, 12, 2));
}

TEST_P(Ipv6, TellsSwitchesWhichSolicitationsItWants) {
  start();
  settle();
  const Mac& mac = own();
  const std::string link_local = fmt::format("fe80::{:02x}{:02x}:{:02x}ff:fe{:02x}:{:02x}{:02x}",
                                             mac[0] ^ 2, mac[1], mac[2], mac[3], mac[4], mac[5]);
  const Ip header{link_local, "ff02::1:ff00:1", 0, 1, 0, 0, 0, hex("3a00050200000100")};
  const Data report = header.around_checked(icmp_message(131, 0, 0, address("ff02::1:ff00:1")));
  EXPECT_THAT(listener_reports, testing::Contains(frame(solicited_, mac, 0x86dd, report)));
}

// RFC 6040 figure 4, by inner and outer codepoint; -1 is a drop.
TEST_P(Ipv6, CongestionMarksFollowTheTableAndTheInnerDscpStays) {
  constexpr std::array<std::array<int, 4>, 4> kResult{
      {{0, 0, 0, -1}, {1, 1, 1, 3}, {2, 1, 2, 3}, {3, 3, 3, 3}}};
  use_outer_ipv6();
  start();
  uint64_t sequence = 0;
  for (Ip ip : {inward, inward6}) {
    for (uint8_t both = 0; both < 16; ++both) {
      ip.tos = 0xb8 + both / 4;
      outer_from_peer.tos = 0x20 + both % 4;
      const Data delivered = through(kCipherPort, from_peer(ip.sized(80), ++sequence));
      const int result = kResult[both / 4][both % 4];
      ip.tos = 0xb8 + result;
      EXPECT_EQ(delivered, result < 0 ? Data() : forwarded(ip.sized(80))) << int{both};
    }
  }
}

TEST_P(Ipv6, TheOuterMarksAreCopiedUnlessSet) {
  use_outer_ipv6();
  add_tunnel("10.3.0.0/24").encapsulation.dscp = 10;
  add_tunnel("10.4.0.0/24").encapsulation.copies_ecn = false;
  start();
  outward6.tos = outward.tos = 0xbb;
  EXPECT_EQ(part(through(kPlainPort, outward6.sized(80)), 0, 4), hex("6bb00000"));
  EXPECT_EQ(part(through(kPlainPort, outward.sized(80)), 0, 4), hex("6bb00000"));
  outward.destination = "10.3.0.2";
  EXPECT_EQ(through(kPlainPort, outward.sized(80)).at(1), 0x2b);
  outward.destination = "10.4.0.2";
  EXPECT_EQ(through(kPlainPort, outward.sized(80)).at(1), 0xb8);
}

TEST_P(Ipv6, DamagedPacketsAreAllAccountedForAndNoneCrossesInTheClear) {
  use_outer_ipv6();
  use_udp();
  start(2);
  const Data esp = esp_from_peer(padded(inward6.sized(90), 41), 1);
  const std::array<Data, 6> sound{
      outward6.around_checked(udp(1, 2, Data(50))),
      Ip{outward6.source, outward6.destination, 6}.around_checked(tcp(1, 2, 2, hex("020405b4"))),
      outer_around(esp),
      in_fragments(outer_from_peer, udp(4500, 4500, esp), {0, 64})[0],
      in_fragments(outer_from_peer, udp(4500, 4500, esp), {0, 64})[1],
      Ip{"2001:db8::2", "2001:db8::1", 58}.around_checked(
          icmp_message(2, 0, 1300, Ip{"2001:db8::1", "2001:db8::2", 17}.sized(1400)))};
  const Data telling{0, 1, 6, 8, 17, 43, 44, 50, 58, 60, 255};
  size_t encrypted = 0;
  for (uint64_t seed = 0; seed < 12000; ++seed) {
    const Data dice = noise(7, seed);
    Data packet = sound[seed % sound.size()];
    packet[dice[0] % 2 == 0 ? 6 : 40 + dice[1] % 20] = telling[dice[2] % telling.size()];
    packet[40 + dice[3] % 20] = dice[4];
    if (dice[5] >= 40 && dice[5] < 100) {
      packet.resize(dice[5]);
      store_be16(&packet[4], packet.size() - 40);
    }
    offer(seed % sound.size() < 2 ? kPlainPort : kCipherPort, packet, dice[6] % 2);
    if (seed % 1000 != 999) continue;
    for (const Data& outer : packets_from(kCipherPort)) {
      if (outer[6] == 58) continue;  // an error for the peer
      ASSERT_FALSE(opened_by_peer(outer).empty());
      ++encrypted;
    }
  }
  EXPECT_GT(encrypted, 3900U);
}

WARPSEAL_ON_EACH_ENGINE(Ipv6);

}  // namespace
}  // namespace warpseal::test
