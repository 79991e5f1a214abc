#include <fstream>

#include "config/load.h"
#include "daemon/control/operations.h"
#include "daemon/control/trace_service.h"
#include "daemon/gateway/tunnel_specs.h"
#include "pipeline/engine/cpu_engine.h"
#include "tests/fuzz/targets.h"
#include "tests/support/negotiated_fixture.h"

namespace warpseal::test {
namespace {

Data bytes_of(std::string_view text) {
  return {text.begin(), text.end()};
}

class Controlled : public NegotiatedTest {
 public:
  Controlled() {
    config.allow_research_ciphers = true;
    start_with(*cpu_);
    traces_.emplace(*gateway);
  }

  // Requests on lines, and after each a packet that meets what it has set up.
  void feed(ConstBytes input) {
    std::istringstream lines(std::string(input.begin(), input.end()));
    for (std::string line; std::getline(lines, line);) {
      control::Json request = control::Json::parse(line, nullptr, false);
      if (!request.is_object() || !request["op"].is_string()) continue;
      const std::string operation = request["op"];
      request.erase("op");
      try {
        const control::Field fields(request);
        const auto answer = traces_->operate(1, operation, fields);
        control::as_line(answer ? *answer : operate(*gateway, operation, fields, Owner{1}));
      } catch (const Refusal&) {
        continue;
      }
      offer(kPlainPort, outward.sized(100));
      for (const PortId port : kPorts) frames_from(port);
    }
    traces_->forget(1);
    manage([](NegotiatedSas& sas) { sas.remove_owned(Owner{1}); });
    settle();
    now = std::max(now, Clock::now()) + std::chrono::seconds(1);
    gateway->tick(now);
  }
  void TestBody() override {}

 private:
  std::unique_ptr<Engine> cpu_ = make_cpu_engine(kKeySlots);
  std::optional<control::TraceService> traces_;
};

constexpr std::array kControlSeeds{
    R"({"op":"add_sa","tunnel":"tunnel-0","direction":"outbound","spi":300,"local":"192.0.2.1","remote":"192.0.2.2","suite":"aes128gcm16","key":"000102030405060708090a0b0c0d0e0f10111213","esn":true,"group":1,"udp":{"local_port":4500,"remote_port":4500},"soft":{"bytes":150,"seconds":9},"hard":{"packets":3}}
{"op":"add_policy","tunnel":"tunnel-0","group":1,"local_selector":"10.1.0.0/16","remote_selector":{"addresses":"10.2.0.1-10.2.0.9","protocol":17,"ports":[0,65535]}}
{"op":"update_sa","direction":"outbound","spi":300,"remote":"192.0.2.2","to":{"local":"192.0.2.1","remote":"192.0.2.2"}}
{"op":"list_sas","tunnel":"tunnel-0"}
{"op":"query_policies","tunnel":"tunnel-0"}
{"op":"delete_sa","direction":"outbound","spi":300,"remote":"192.0.2.2"})",
    R"({"op":"find_tunnel","names":["a"],"local":"192.0.2.1","remote":"192.0.2.2","mode":"tunnel","local_selectors":["10.1.0.0/24"],"remote_selectors":["::/0"]}
{"op":"status","first":0}
{"op":"allocate_spi"}
{"op":"delete_sa","direction":"inbound","spi":300,"linger_seconds":0.5})",
    R"({"op":"add_address","port":"cipher","address":"2001:db8::9/64","vlan":[0]}
{"op":"add_route","port":"plain","to":"10.9.0.0/16","via":"10.1.0.2"}
{"op":"delete_route","port":"plain","to":"10.9.0.0/16"}
{"op":"delete_address","port":"cipher","address":"2001:db8::9/64"})",
    R"({"op":"trace","count":2,"port":"plain","filter":[[40,0,0,12],[21,0,1,2048],[6,0,0,9],[6,0,0,0]]}
{"op":"read_trace"})"};

}  // namespace

FuzzTarget make_control_target() {
  FuzzTarget target{[gateway = new Controlled](ConstBytes input) { gateway->feed(input); }, {}};
  for (const char* seed : kControlSeeds) target.seeds.push_back(bytes_of(seed));
  return target;
}

FuzzTarget make_config_target() {
  const auto feed = [](ConstBytes input) {
    const LoadedConfig loaded =
        load_config("/nonexistent/warpseal.conf", std::string(input.begin(), input.end()));
    EXPECT_EQ(loaded.config.has_value(), loaded.errors.empty());
    if (loaded.config) make_tunnel_specs(*loaded.config);
  };
  FuzzTarget target{feed, {}};
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(source_folder() / "config/examples")) {
    if (entry.is_regular_file()) target.seeds.push_back(bytes_of(read_file(entry, 1 << 20)));
  }
  return target;
}

FuzzTarget make_state_target() {
  const auto feed = [folder = std::make_shared<ScratchFolder>()](ConstBytes input) {
    // A zero byte separates the two files.
    const auto middle = std::ranges::find(input, 0);
    std::ofstream(folder->path() / "counters.json") << std::string(input.begin(), middle);
    std::ofstream(folder->path() / "counters.journal")
        << std::string(std::ranges::next(middle, 1, input.end()), input.end());
    try {
      StateStore(folder->path()).load();
    } catch (const std::runtime_error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("counters.j"));
    }
  };
  const std::string counters = R"("iv_mark":18,"outbound":{"ab":4},"inbound":{"c":7}})";
  return {feed,
          {bytes_of(R"({"version":1,)" + counters),
           bytes_of(R"({"version":2,)" + counters + '\0' + "{" + counters + "\n")}};
}

}  // namespace warpseal::test
