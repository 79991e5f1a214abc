#include "common/refusal.h"
#include "daemon/gateway/tunnel_specs.h"
#include "tests/support/negotiated_fixture.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class Reloading : public NegotiatedTest {
 protected:
  Reloading() {
    config.tunnels.clear();
    add_tunnel("10.2.0.0/24");
  }

  void reload() { gateway->reload(config, Gateway::Compiled(config), now); }
  bool arrives(uint64_t sequence, size_t tunnel = 0) {
    return !through(kCipherPort, from_peer(inward.sized(60), sequence, tunnel)).empty();
  }
  uint32_t next_sequence() { return sequence_of(through(kPlainPort, outward.sized(60))); }
};

TEST_P(Reloading, AnUnchangedSaKeepsItsNumbersAndWindowWhateverBecomesOfItsTunnel) {
  start(2);
  EXPECT_EQ(next_sequence(), 1U);
  EXPECT_TRUE(arrives(5));
  add_tunnel("10.3.0.0/24");
  std::swap(config.tunnels[0], config.tunnels[1]);
  config.tunnels[1].remote_subnets.push_back(*parse_prefix("10.4.0.0/24"));
  config.tunnels[1].encapsulation.dscp = 10;
  reload();
  const Data outer = through(kPlainPort, Ip{"10.1.0.2", "10.4.0.2"}.sized(60));
  EXPECT_EQ(sequence_of(outer), 2U);
  EXPECT_EQ(outer[1], 10 << 2);
  EXPECT_EQ(spi_for(Ip{"10.1.0.2", "10.3.0.2"}.sized(60)), 0x1001U);
  EXPECT_FALSE(arrives(5, 1));
  EXPECT_TRUE(arrives(4, 1));
  EXPECT_EQ(tunnel_report(1).traffic.outbound.packets, 2U);

  config.tunnels[1].name = "renamed";
  reload();
  EXPECT_EQ(next_sequence(), 3U);
  EXPECT_FALSE(arrives(4, 1));
  EXPECT_TRUE(arrives(3, 1));
}

TEST_P(Reloading, AStaticKeyIsRolledWithoutLoss) {
  const TunnelConfig next = add_tunnel("10.3.0.0/24");
  const std::array from_new{from_peer(inward.sized(60), 1, 1), from_peer(inward.sized(60), 2, 1)};
  config.tunnels.pop_back();
  start(2);
  TunnelConfig& tunnel = config.tunnels[0];
  tunnel.inbound.push_back(next.inbound[0]);
  reload();
  EXPECT_TRUE(arrives(1));
  EXPECT_THAT(through(kCipherPort, from_new[0]), SizeIs(60));

  const Data too_late = from_peer(inward.sized(60), 3);
  offer(kPlainPort, outward.sized(60));
  step();
  tunnel.outbound = next.outbound;
  tunnel.inbound = next.inbound;
  reload();
  EXPECT_EQ(load_be32(&packets_from(kCipherPort).at(0)[20]), 0x1000U);
  EXPECT_EQ(opened_by_peer(through(kPlainPort, outward.sized(60))), forwarded(outward.sized(60)));
  EXPECT_THAT(through(kCipherPort, from_new[1]), SizeIs(60));
  EXPECT_THAT(through(kCipherPort, too_late), IsEmpty());
  EXPECT_EQ(tunnel_report().traffic.inbound.packets, 3U);
  gateway->tick(now);
  EXPECT_EQ(gateway->supervisor().free_key_slots(), kKeySlots - 2);
}

TEST_P(Reloading, AKeyThatLeavesAndReturnsRepeatsNoNumberAndAcceptsNoReplay) {
  start();
  const Data before = through(kPlainPort, outward.sized(60));
  EXPECT_TRUE(arrives(7));
  const TunnelConfig first = config.tunnels[0];
  add_tunnel("10.3.0.0/24");
  config.tunnels.erase(config.tunnels.begin());
  reload();
  EXPECT_EQ(spi_for(outward.sized(60)), 0U);
  config.tunnels = {first};
  reload();
  const Data after = through(kPlainPort, outward.sized(60));
  EXPECT_GT(sequence_of(after), sequence_of(before));
  EXPECT_GT(load_be64(&after[28]), load_be64(&before[28]));
  EXPECT_FALSE(arrives(7));

  const Data under_way = from_peer(inward.sized(60), 8);
  offer(kCipherPort, under_way);
  step();
  config.tunnels[0].replay_window = 64;
  reload();
  offer(kCipherPort, under_way);
  EXPECT_THAT(packets_from(kPlainPort), SizeIs(1));
}

TEST_P(Reloading, WhatWasAllowedAMomentAgoIsNotRemembered) {
  start();
  for (uint64_t i = 1; i < 3; ++i) {
    EXPECT_TRUE(arrives(i));
    EXPECT_EQ(next_sequence(), i);
  }
  config.policies.resize(1);
  config.policies[0].name = "none";
  reload();
  EXPECT_FALSE(arrives(3));
  EXPECT_EQ(spi_for(outward.sized(60)), 0U);
  reload();
  EXPECT_EQ(spi_for(outward.sized(60)), 0U);
  EXPECT_EQ(gateway->snapshot()->spd->count(0, 0, Direction::kOutbound).packets.value(), 2U);

  config.policies.clear();
  reload();
  EXPECT_TRUE(arrives(4));
  config.tunnels[0].remote_subnets = {*parse_prefix("10.2.0.128/25")};
  reload();
  EXPECT_FALSE(arrives(5));
  EXPECT_EQ(spi_for(outward.sized(60)), 0U);
}

TEST_P(Reloading, ALaneThatLagsJudgesByTheOldConfigurationAlone) {
  config.policies.resize(1);
  config.policies[0].action = Action::kProtect;
  config.policies[0].remote_subnets = config.tunnels[0].remote_subnets;
  start();
  config.tunnels[0].name = "renamed";
  config.tunnels[0].remote_subnets.push_back(*parse_prefix("10.4.0.0/24"));
  config.policies.clear();
  // The first half of a reload, after which lanes have yet to get the new tables.
  gateway->supervisor().configure(Gateway::Compiled(config).tunnels, static_sas_of(config), now);
  EXPECT_TRUE(arrives(1));
  EXPECT_THAT(through(kCipherPort, from_peer(Ip{"10.4.0.2", "10.1.0.2"}.sized(60), 2)), IsEmpty());
}

TEST_P(Reloading, OneThatFailsChangesNothing) {
  config.key_slots = 3;
  start();
  add_tunnel("10.3.0.0/24");
  config.tunnels[0].remote_subnets = {*parse_prefix("10.4.0.0/24")};
  EXPECT_THROW(reload(), Refusal);
  EXPECT_EQ(gateway->supervisor().free_key_slots(), 1U);

  config.tunnels.pop_back();
  config.tunnels[0].outbound.key[0] ^= 1;
  std::filesystem::create_directory(state.path() / "counters.json.new");
  std::filesystem::remove(state.path() / "counters.journal");
  EXPECT_THROW(reload(), std::runtime_error);
  std::filesystem::remove(state.path() / "counters.json.new");
  config.tunnels[0].outbound.key[0] ^= 1;
  EXPECT_EQ(opened_by_peer(through(kPlainPort, outward.sized(60))), forwarded(outward.sized(60)));
  EXPECT_TRUE(arrives(1));
}

TEST_P(Reloading, NegotiatedSasStayWhileTheirTunnelWouldTakeThem) {
  negotiate(config.tunnels[0]);
  start();
  add({.spi = 0x100, .group = 1});
  add_policy(1, subnet("0.0.0.0/0"), subnet("0.0.0.0/0"));
  config.tunnels[0].remote_subnets.push_back(*parse_prefix("10.4.0.0/24"));
  reload();
  EXPECT_EQ(spi_for(Ip{"10.1.0.2", "10.4.0.2"}.sized(60)), 0x100U);
  EXPECT_THAT(through(kCipherPort, sealed({0x100}, Ip{"10.4.0.2", "10.1.0.2"}.sized(60), 1)),
              SizeIs(60));
  config.tunnels[0].remote = parse_address("192.0.2.3");
  reload();
  EXPECT_THAT(events<Expiry>(), SizeIs(2));
  EXPECT_EQ(spi_for(outward.sized(60)), 0U);
}

TEST_P(Reloading, RoutesAndNeighboursChange) {
  constexpr Mac kRouter{2, 0, 0, 0, 1, 9};
  start();
  uint64_t sequence = 0;
  const auto next_hop = [&] {
    offer(kCipherPort, from_peer(Ip{"10.2.0.2", "10.1.7.2"}.sized(60), ++sequence));
    const std::vector<Data> sent = frames_from(kPlainPort);
    return sent.empty() ? Mac{} : load_native<Mac>(sent[0].data());
  };
  EXPECT_EQ(next_hop(), Mac{});
  config.ports[kPlainPort].neighbours.push_back({*parse_address("10.1.0.9"), kRouter});
  config.ports[kPlainPort].routes.push_back(
      {*parse_prefix("10.1.0.0/16"), parse_address("10.1.0.9")});
  reload();
  EXPECT_EQ(next_hop(), kRouter);

  const Prefix added = *parse_prefix("10.1.7.0/24");
  gateway->change_network(kPlainPort, [&](Network& network) {
    network.add_route(added, *parse_address("10.1.0.2"), std::nullopt);
  });
  EXPECT_EQ(next_hop(), kHostMac);
  config.ports[kPlainPort].neighbours[0].mac[5] = 3;
  reload();
  EXPECT_EQ(next_hop(), config.ports[kPlainPort].neighbours[0].mac);
  gateway->change_network(kPlainPort, [&](Network& network) { network.remove_route(added); });
  EXPECT_EQ(next_hop(), kRouter);
}

TEST_P(Reloading, ANewAddressIsAnnouncedThreeTimesAndAnswersUntilItGoes) {
  start(2);
  const Mac own = gateway->port(kCipherPort).mac();
  const auto change = [&](const auto& how) { gateway->change_network(kCipherPort, how); };
  change(
      [](Network& network) { network.add_address(*parse_prefix("192.0.2.9/32"), std::nullopt); });
  pass(5s);
  Data announcement =
      frame(kBroadcastMac, own, 0x0806, arp(1, own, "192.0.2.9", Mac{}, "192.0.2.9"));
  announcement.resize(60);
  EXPECT_THAT(frames_from(kCipherPort), ElementsAre(announcement, announcement, announcement));

  const Data ping = Ip{"192.0.2.2", "192.0.2.9", 1}.around_checked(echo(8, Data(8)));
  offer(kCipherPort, ping);
  EXPECT_THAT(packets_from(kCipherPort), SizeIs(1));
  change([](Network& network) { network.remove_address(*parse_address("192.0.2.9")); });
  offer(kCipherPort, ping);
  EXPECT_THAT(packets_from(kCipherPort), IsEmpty());

  change(
      [](Network& network) { network.add_address(*parse_prefix("2001:db8::9/64"), std::nullopt); });
  pass(10ms);
  const Data body = address("2001:db8::9") + Data{2, 1} + Data(own.begin(), own.end());
  const Data advertisement =
      Ip{"2001:db8::9", "ff02::1", 58, 255}.around_checked(icmp_message(136, 0, 0xa000'0000, body));
  EXPECT_THAT(frames_from(kCipherPort),
              testing::Contains(frame({0x33, 0x33, 0, 0, 0, 1}, own, 0x86dd, advertisement)));
}

WARPSEAL_ON_EACH_ENGINE(Reloading);

}  // namespace
}  // namespace warpseal::test
