// Trace and capture, as the control socket's clients get them.
#include "daemon/control/trace_service.h"

#include "common/hex.h"
#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using control::Json;

class Tracing : public GatewayTest {
 protected:
  Json ask(const std::string& operation, const Json& fields = Json::object(), uint64_t client = 1) {
    const Json request = Json::parse(fields.dump());  // which makes its numbers unsigned
    if (!service) service.emplace(*gateway);
    Json answer = service->operate(client, operation, control::Field(request)).value();
    settle();
    return answer;
  }
  Json read_all(const std::string& operation, const char* list) {
    settle();
    Json all = Json::array();
    do {
      last_answer = ask(operation);
      all.insert(all.end(), last_answer[list].begin(), last_answer[list].end());
    } while (last_answer["more"]);
    return all;
  }
  // By number, as "outcome reason".
  std::map<unsigned, std::string> outcomes() {
    std::map<unsigned, std::string> all;
    for (const Json& packet : traced = read_all("read_trace", "packets")) {
      all[packet["number"]] = packet.value("outcome", "") + " " + packet.value("reason", "");
    }
    return all;
  }

  std::optional<control::TraceService> service;
  Json last_answer;
  Json traced;
};

using Outcomes = std::map<unsigned, std::string>;

TEST_P(Tracing, ATraceFollowsEachPacketToItsEndAcrossLanes) {
  start(2);
  ask("trace", {{"count", 8}});
  Data forged = from_peer(inward.sized(100), 2);
  forged.back() ^= 1;
  const std::vector<std::pair<PortId, Data>> packets{
      {kPlainPort, outward.sized(100)},
      {kPlainPort, Ip{"10.1.0.2", "10.9.0.2"}.sized(100)},
      {kPlainPort, Ip{"10.1.0.2", "10.1.0.1", 1}.around_checked(echo(8, Data(8)))},
      {kCipherPort, from_peer(inward.sized(100), 1)},
      {kCipherPort, from_peer(inward.sized(100), 1)},
      {kCipherPort, forged},
      {kCipherPort, from_peer(Ip{"10.7.0.2", "10.1.0.2"}.sized(100), 3)},
      {kPlainPort, outward.sized(100)},
      {kPlainPort, outward.sized(100)}};
  for (size_t i = 0; i < packets.size(); ++i) {
    offer(packets[i].first, packets[i].second, i % 2);
    settle();
  }
  ASSERT_EQ(outcomes(), (Outcomes{{1, "sent "},
                                  {2, "dropped no_tunnel"},
                                  {3, "taken "},
                                  {4, "sent "},
                                  {5, "dropped replay"},
                                  {6, "dropped auth_failed"},
                                  {7, "dropped selector_mismatch"},
                                  {8, "sent "}}));
  const std::vector<Data> sealed = packets_from(kCipherPort);
  EXPECT_EQ(traced[0]["tunnel"], config.tunnels[0].name);
  EXPECT_EQ(traced[7]["sent"]["sequence"], sequence_of(sealed.at(1)));
  EXPECT_EQ(traced[3]["sent"]["source"], "10.2.0.2");
  EXPECT_EQ(traced[6]["inner"]["source"], "10.7.0.2");
  EXPECT_FALSE(traced[5].contains("inner"));
}

TEST_P(Tracing, FragmentsAreFollowedAndANewTraceForgetsTheLast) {
  start();
  ask("trace", {{"count", 9}});
  const auto parts_of = [&](uint64_t sequence) {
    return in_fragments(outer_from_peer, part(from_peer(inward.sized(1400), sequence), 20),
                        {0, 800});
  };
  for (const Data& one : parts_of(1)) offer(kCipherPort, one);
  EXPECT_EQ(outcomes(), (Outcomes{{1, "sent "}, {2, "joined "}}));
  offer(kCipherPort, parts_of(2)[0]);
  EXPECT_EQ(outcomes(), Outcomes());

  EXPECT_THROW(ask("trace", {{"count", 1}}, 2), Refusal);
  service->forget(1);
  ask("trace", {{"count", 9}});
  pass(std::chrono::seconds(3));
  offer(kCipherPort, parts_of(3)[1]);
  pass(std::chrono::seconds(3));
  EXPECT_EQ(outcomes(), (Outcomes{{1, "dropped reassembly_failed"}}));
}

TEST_P(Tracing, ACaptureHasWhatThePortTookOnceAndCountsWhatItMissed) {
  start();
  ask("capture", {{"port", "cipher"}});
  std::vector<Data> sent;
  const auto send = [&](size_t count) {
    for (size_t i = 0; i < count; ++i) {
      offer(kPlainPort, outward.sized(1300 + i % 99));
      if (i % 500 == 499 || i + 1 == count)
        std::ranges::move(frames_from(kCipherPort), std::back_inserter(sent));
    }
  };
  // More than the ring holds in all, so that it wraps; the last more than it holds at once.
  for (const size_t count : {2000, 2000, 4000}) {
    sent.clear();
    send(count);
    std::vector<Data> captured;
    for (const Json& frame : read_all("read_capture", "frames")) {
      captured.push_back(from_hex(frame.value("data", "")).value());
    }
    EXPECT_EQ(last_answer["missed"], count - captured.size());
    EXPECT_EQ(captured.size() < count, count == 4000);
    sent.resize(std::min<size_t>(captured.size(), 2900));
    captured.resize(sent.size());
    EXPECT_TRUE(captured == sent);
  }
}

TEST_P(Tracing, AFilterThatCouldLoopOrCrashIsRefused) {
  start();
  const Json accept{6, 0, 0, 1};
  for (const Json& first : {Json{5, 0, 0, UINT32_MAX}, Json{0x15, 9, 9, 0}, Json{0x0e, 0, 0, 0},
                            Json{0x38, 0, 0, 0}, Json{0x34, 0, 0, 0}, Json{2, 0, 0, 16}}) {
    EXPECT_THROW(ask("capture", {{"filter", Json::array({first, accept})}}), Refusal) << first;
  }
  EXPECT_THROW(ask("capture", {{"filter", Json::array()}}), Refusal);
  EXPECT_THROW(ask("read_capture"), Refusal);
  EXPECT_NO_THROW(ask("capture", {{"filter", Json::array({Json{5, 0, 0, 0}, accept})}}));
}

INSTANTIATE_TEST_SUITE_P(Engines, Tracing, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
