// ESP output and input with an SA and bytes alone: no DPDK, port or lane.
#include <gtest/gtest.h>

#include "pipeline/engine/cpu_engine.h"
#include "pipeline/engine/run_to_end.h"
#include "pipeline/ipsec/esp_input.h"
#include "pipeline/ipsec/esp_output.h"
#include "tests/support/frames.h"
#include "tools/testbed/reference_esp.h"

namespace warpseal::test {
namespace {

class Esp : public testing::TestWithParam<const char*> {
 protected:
  static constexpr size_t kHeadroom = 128;

  Esp() { engine_->load_key(KeySlot{0}, {&suite, key, auth_key, 0x1234, true}); }

  JobResult run(const Job& job) {
    queue_->jobs(0)[0] = job;
    run_to_end(*queue_, 1);
    return queue_->results(0)[0];
  }
  Bytes load(const Data& bytes) {
    std::ranges::copy(bytes, &buffer_[kHeadroom]);
    return {&buffer_[kHeadroom], bytes.size()};
  }

  OutboundSa& sender() {
    sender_.emplace(spec, header, KeySlot{0});
    sender_->sequence.resume_after(0, 1000);
    sender_->sequence.grant_up_to(3);
    return *sender_;
  }
  // The outer packet, or nothing with `verdict` set.
  Data encrypt(OutboundSa& sa, const Data& inner) {
    const esp::Payload payload = esp::Payload::of(IpPacket(load(inner)));
    if ((verdict = esp::admit_output(sa, payload.counted_bytes()))) return {};
    Job job{};
    const Bytes outer = esp::prepare_output(sa, payload, random_, job);
    verdict = esp::complete_output(sa, job, run(job));
    return part(outer, 0);
  }
  // The payload, or nothing with `verdict` set.
  Data decrypt(InboundSa& sa, const Data& esp) {
    Job job{};
    if ((verdict = esp::prepare_input(sa, load(esp), job))) return {};
    const JobResult result = run(job);
    verdict = esp::complete_input(sa, job, result);
    return verdict ? Data() : Data(job.payload, job.payload + result.length);
  }
  Data from_peer(const Data& inner, uint64_t sequence, uint8_t next_header = 4) {
    return peer.seal(peer.with_trailer(inner, next_header), sequence, {7, sequence});
  }

  const Suite& suite = *find_suite(GetParam());
  const Data key = noise(suite.key_bytes(), 1);
  const Data auth_key = noise(suite.auth_key_bytes(), 2);
  ReferenceEsp peer{suite.name, key, auth_key, 0x1234, true};
  SaSpec spec{Spi{0x1234}, &suite, true, 64};
  TunnelHeader header{*parse_address("192.0.2.1"), *parse_address("192.0.2.2"), {}, 1500};
  Ip hosts{"10.1.0.2", "10.2.0.2"};
  Verdict verdict;

 private:
  std::unique_ptr<Engine> engine_ = make_cpu_engine(1);
  std::unique_ptr<EngineQueue> queue_ = engine_->make_queue({1, 1});
  alignas(kJobLineBytes) std::array<uint8_t, 2048> buffer_{};
  RandomIvs random_;
  std::optional<OutboundSa> sender_;
};

TEST_P(Esp, OutputCopiesTosAndDfIntoAnIpv4Header) {
  hosts.tos = 0xb9;
  hosts.fragment = 0x4000;
  const Data outer = encrypt(sender(), hosts.sized(101));
  const Ip expected{"192.0.2.1", "192.0.2.2", 50, 64, 0xb9, load_be16(&outer.at(4)), 0x4000};
  EXPECT_EQ(outer, expected.around(part(outer, 20)));
  EXPECT_EQ(part(outer, 20, 8), hex("0000123400000001"));
  EXPECT_EQ(peer.open(part(outer, 20)), peer.with_trailer(hosts.sized(101), 4));
}

TEST_P(Esp, OutputWritesIpv6AndUdpWithAFixedDscp) {
  header = {*parse_address("2001:db8::1"), *parse_address("2001:db8::2"), {}, 1500};
  header.encapsulation = {.in_udp = true, .remote_port = 1024, .dscp = 10};
  const Data inner = Ip{"2001:db8:1::2", "2001:db8:2::2", 17, 64, 0xba}.sized(200);
  const Data outer = encrypt(sender(), inner);
  const Ip expected{"2001:db8::1", "2001:db8::2", 17, 64, 10 << 2 | 2};
  EXPECT_EQ(outer, expected.around(udp(4500, 1024, part(outer, 48))));
  EXPECT_EQ(peer.open(part(outer, 48)), peer.with_trailer(inner, 41));
}

TEST_P(Esp, OutputStopsAtItsReservationAndAtItsLifetime) {
  spec.lifetime.hard.volume.bytes = 450;
  OutboundSa& sa = sender();
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(encrypt(sa, hosts.sized(100)).empty());
  EXPECT_TRUE(encrypt(sa, hosts.sized(100)).empty());
  EXPECT_EQ(verdict, Drop::kSequenceUnreserved);
  sa.sequence.grant_up_to(10);
  EXPECT_EQ(part(encrypt(sa, hosts.sized(100)), 24, 4), hex("00000004"));
  for (const size_t size : {51, 28}) {
    EXPECT_TRUE(encrypt(sa, hosts.sized(size)).empty());
    EXPECT_EQ(verdict, Drop::kSaExpired);
  }
}

TEST_P(Esp, AJobThatIsNotDoneIsRefusedInBothDirections) {
  EXPECT_EQ(esp::complete_output(sender(), {}, {}), Drop::kEngineFailure);
  InboundSa sa(spec, header, KeySlot{0});
  Job job{};
  ASSERT_FALSE(esp::prepare_input(sa, load(from_peer(hosts.sized(100), 1)), job));
  EXPECT_EQ(esp::complete_input(sa, job, {}), Drop::kEngineFailure);
  EXPECT_EQ(sa.window.highest(), 0U);
}

TEST_P(Esp, InputMovesTheWindowOnlyForAuthenticPackets) {
  InboundSa sa(spec, header, KeySlot{0});
  const Data inner = hosts.sized(100);
  Data forged = from_peer(inner, 1000);
  forged.back() ^= 1;
  const auto verdict_on = [&](const Data& esp) { return decrypt(sa, esp), verdict; };
  EXPECT_EQ(verdict_on(forged), Drop::kAuthFailed);
  EXPECT_EQ(decrypt(sa, from_peer(inner, 2)), inner);
  EXPECT_EQ(decrypt(sa, from_peer(inner, 1)), inner);
  EXPECT_EQ(verdict_on(from_peer(inner, 2)), Drop::kReplay);
  EXPECT_EQ(verdict_on(part(from_peer(inner, 3), 0, 24)), Drop::kMalformed);
  EXPECT_EQ(verdict_on(from_peer(inner, 4, 59)), Drop::kDummy);
  EXPECT_EQ(verdict_on(from_peer(inner, 5, 97)), Drop::kUnsupportedProtocol);
  EXPECT_EQ(sa.window.highest(), 5U);
}

INSTANTIATE_TEST_SUITE_P(Suites, Esp, testing::Values("aes128gcm16", "aes256-sha256"));

}  // namespace
}  // namespace warpseal::test
