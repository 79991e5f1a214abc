#include <set>

#include "tests/support/gateway_fixture.h"
#include "tests/support/manual_engine.h"

namespace warpseal::test {
namespace {

using testing::IsEmpty;

class Encrypting : public GatewayTest {
 protected:
  Data encrypt(const Data& inner) {
    offer(kPlainPort, inner);
    const std::vector<Data> sent = packets_from(kCipherPort);
    EXPECT_EQ(sent.size(), 1U);
    return sent.at(0);
  }

  // The index of the tunnel that the packet takes.
  uint32_t tunnel_for(const char* source, const char* destination) {
    return load_be32(&encrypt(Ip{source, destination}.sized(60))[20]) - 0x1000;
  }
};

TEST_P(Encrypting, WritesTheOuterHeaderWithTheInnerTosAndDf) {
  start();
  outward.tos = 0xb9;
  outward.fragment = 0x4000;
  const Data outer = encrypt(outward.sized(100));
  const Ip expected{"192.0.2.1", "192.0.2.2", 50, 64, 0xb9, load_be16(&outer[4]), 0x4000};
  EXPECT_EQ(outer, expected.around(part(outer, 20)));
  EXPECT_EQ(opened_by_peer(outer), forwarded(outward.sized(100)));
}

TEST_P(Encrypting, TheInnerChecksumStaysRightWhereItWraps) {
  start();
  const uint16_t at_zero = load_be16(&outward.sized(60)[10]);
  for (const int offset : {-1, 0, 1, 255, 256, 257, 258}) {
    outward.id = at_zero + offset;
    EXPECT_EQ(opened_by_peer(encrypt(outward.sized(60))), forwarded(outward.sized(60))) << offset;
  }
}

TEST_P(Encrypting, BurstsFollowedBySilenceLeaveWholeAndInOrder) {
  start();
  const size_t batch = engine().preferred_shape().jobs_per_batch;
  uint32_t sequence = 0;
  for (const size_t count : {size_t{1}, batch - 1, batch, batch + 1, 3 * batch + 1}) {
    for (size_t i = 0; i < count; ++i) offer(kPlainPort, outward.sized(100 + i % 900, i));
    const std::vector<Data> sent = packets_from(kCipherPort);  // with no time passing at all
    ASSERT_EQ(sent.size(), count);
    for (size_t i = 0; i < count; ++i) {
      ASSERT_EQ(sequence_of(sent[i]), ++sequence);
      ASSERT_EQ(opened_by_peer(sent[i]), forwarded(outward.sized(100 + i % 900, i)));
    }
  }
}

TEST_P(Encrypting, EthernetPaddingIsNotEncrypted) {
  start();
  const Data outer = encrypt(outward.sized(28) + Data(60 - kEthernetBytes - 28, 0xee));
  EXPECT_EQ(outer.size(), 84U);
  EXPECT_EQ(opened_by_peer(outer), forwarded(outward.sized(28)));
}

TEST_P(Encrypting, The1446BytePacketFillsTheMtuAndTheNextIsRefused) {
  start();
  outward.fragment = 0x4000;
  EXPECT_EQ(encrypt(outward.sized(1446)).size(), 1500U);

  offer(kPlainPort, outward.sized(1447));
  EXPECT_THAT(frames_from(kCipherPort), IsEmpty());
  const Data icmp = part(packets_from(kPlainPort).at(0), 20);
  EXPECT_EQ(part(icmp, 0, 2) + part(icmp, 6, 2), (Data{3, 4} + be16(1446)));
  EXPECT_EQ(part(icmp, 8, 28), part(outward.sized(1447), 0, 28));
  EXPECT_EQ(internet_checksum(icmp), 0);
  EXPECT_EQ(drops(), (Drops{{"too_big", 1}}));
}

TEST_P(Encrypting, EachSuiteTakesTheLongestPacketThatFits) {
  const std::vector<std::tuple<const char*, size_t, size_t>> longest{
      {"chacha20poly1305", 1446, 1500},
      {"aes128ctr-sha256", 1446, 1500},
      {"aes256-sha256", 1438, 1500},
      {"seed-sha1", 1438, 1496},
      {"seal-sha256", 1438, 1500}};
  for (const auto& row : longest)
    add_tunnel(fmt::format("10.3.{}.0/24", config.tunnels.size()), std::get<0>(row));
  start();
  size_t tunnel = 0;
  for (const auto& [suite, inner, outer] : longest) {
    outward.destination = fmt::format("10.3.{}.2", ++tunnel);
    outward.fragment = 0x4000;
    EXPECT_EQ(encrypt(outward.sized(inner)).size(), outer) << suite;
    offer(kPlainPort, outward.sized(inner + 1));
    EXPECT_EQ(drops(), (Drops{{"too_big", tunnel}})) << suite;
  }
}

TEST_P(Encrypting, CbcIvsLookRandomAndDifferBetweenLanes) {
  add_tunnel("10.3.0.0/24", "aes128-sha256");
  add_tunnel("10.4.0.0/24", "seed-sha256");
  start(2);
  constexpr int kPackets = 2000;
  for (int i = 0; i < kPackets; ++i) {
    offer(kPlainPort, Ip{"10.1.0.2", i % 2 == 0 ? "10.3.0.2" : "10.4.0.2"}.sized(60));
  }
  std::set<Data> ivs;
  std::array<int, 128> ones{};
  for (const Data& outer : packets_from(kCipherPort)) {
    ivs.insert(part(outer, 28, 16));
    for (size_t bit = 0; bit < ones.size(); ++bit) ones[bit] += outer[28 + bit / 8] >> bit % 8 & 1;
  }
  EXPECT_EQ(ivs.size(), kPackets);
  for (const int count : ones) EXPECT_NEAR(count, 1000, 200);  // nine standard deviations
}

TEST_P(Encrypting, JumboFramesOptionsAndFragments) {
  config.ports[kPlainPort].mtu = config.ports[kCipherPort].mtu = 9000;
  start();
  outward.options = hex("94040000");
  outward.fragment = 0x2001;
  const Data outer = encrypt(outward.sized(8946));
  EXPECT_EQ(outer.size(), 9000U);
  EXPECT_EQ(load_be16(&outer[6]), 0);
  EXPECT_EQ(opened_by_peer(outer), forwarded(outward.sized(8946)));
}

TEST_P(Encrypting, TheHighHalfOfTheSequenceNumberIsAuthenticated) {
  resume_after(0x1'0000'0004, 0);
  start();
  const Data outer = encrypt(outward.sized(100));
  EXPECT_EQ(sequence_of(outer), 5U);
  EXPECT_EQ(opened_by_peer(outer, 1), forwarded(outward.sized(100)));
  EXPECT_THAT(opened_by_peer(outer, 0), IsEmpty());
}

TEST_P(Encrypting, WithoutEsnTheLastNumberIsAllOnes) {
  config.tunnels[0].esn = false;
  resume_after(0xffff'fffd, 0);
  start();
  for (int i = 0; i < 5; ++i) offer(kPlainPort, outward.sized(100));
  const std::vector<Data> sent = packets_from(kCipherPort);
  ASSERT_EQ(sent.size(), 2U);
  EXPECT_EQ(sequence_of(sent[1]), 0xffff'ffffU);
  EXPECT_EQ(opened_by_peer(sent[1]), forwarded(outward.sized(100)));
  gateway->tick(now);
  offer(kPlainPort, outward.sized(100));
  EXPECT_EQ(drops(), (Drops{{"sequence_exhausted", 4}}));
}

TEST_P(Encrypting, TheFirstMatchingTunnelWinsWhateverCameBefore) {
  add_tunnel("10.0.0.0/8").local_subnets = {*parse_prefix("10.1.0.0/24")};
  add_tunnel("10.3.0.0/24");
  add_tunnel("172.16.0.0/16").remote_subnets.push_back(*parse_prefix("172.16.1.0/24"));
  start();
  const std::vector<std::tuple<const char*, const char*, uint32_t>> flows{
      {"10.1.0.2", "10.2.0.9", 0},
      {"10.1.0.2", "10.9.0.9", 1},
      {"10.1.0.2", "10.3.0.9", 1},
      {"10.1.1.2", "10.3.0.9", 2},
      {"10.1.0.2", "172.16.1.9", 3}};
  for (const auto& before : flows) {
    for (const auto& [source, destination, tunnel] : flows) {
      tunnel_for(std::get<0>(before), std::get<1>(before));
      EXPECT_EQ(tunnel_for(source, destination), tunnel) << source << " to " << destination;
    }
  }
}

TEST_P(Encrypting, NothingElseReachesTheCipherPort) {
  start();
  encrypt(outward.sized(60));
  const Mac& own = gateway->port(kPlainPort).mac();
  Data wrong_checksum = outward.sized(60);
  wrong_checksum[10] ^= 1;
  offer(kPlainPort, Ip{"10.1.0.2", "192.0.2.2"}.sized(60));
  offer(kPlainPort, Ip{"10.9.0.2", "10.2.0.2"}.sized(60));
  offer(kPlainPort, Ip{"10.1.0.2", "10.2.0.2", 17, 1}.sized(60));
  offer(kPlainPort, wrong_checksum);
  offer(kPlainPort, part(outward.sized(60), 0, 59));
  offer_frame(kPlainPort, Data(13));
  offer_frame(kPlainPort, frame(own, kHostMac, 0x86dd, noise(60, 0)));
  offer_frame(kPlainPort, frame(own, kHostMac, 0x8100, hex("00070800") + outward.sized(60)));
  offer_frame(kPlainPort, frame(kPeerMac, kHostMac, 0x0800, outward.sized(60)));
  EXPECT_THAT(frames_from(kCipherPort), IsEmpty());
  EXPECT_EQ(drops(), (Drops{{"no_tunnel", 2},
                            {"ttl_expired", 1},
                            {"malformed", 3},
                            {"unknown_vlan", 1},
                            {"unsupported_protocol", 1},
                            {"not_for_us", 1}}));
}

WARPSEAL_ON_EACH_ENGINE(Encrypting);

class BrokenEngine : public GatewayTest {
 protected:
  void TearDown() override {
    GatewayTest::TearDown();
    gateway.reset();
  }

  void expect_both_directions_closed(BatchState outcome) {
    broken_.first_state = outcome;
    start_with(broken_);
    offer(kPlainPort, outward.sized(100));
    offer(kCipherPort, from_peer(inward.sized(100), 1));
    for (const PortId port : kPorts) EXPECT_THAT(frames_from(port), IsEmpty());
    EXPECT_EQ(drops(), (Drops{{"engine_failure", 2}}));
  }

 private:
  ManualEngine broken_;
};

TEST_P(BrokenEngine, ThatSkipsItsJobsLeaksNothing) {
  expect_both_directions_closed(BatchState::kFinished);
}

TEST_P(BrokenEngine, ThatFailsLeaksNothing) {
  expect_both_directions_closed(BatchState::kFailed);
  EXPECT_TRUE(gateway->engine_has_failed());
  buffers_withheld = 2;
}

INSTANTIATE_TEST_SUITE_P(Engines, BrokenEngine, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
