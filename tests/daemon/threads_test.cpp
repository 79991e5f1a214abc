// The daemon's threads at once, for ThreadSanitizer: lanes under traffic, the control socket's
// clients, the reloader's reader and a scraper. The test's own thread is the daemon's main loop.
#include <fstream>
#include <future>

#include "common/hex.h"
#include "daemon/control/client.h"
#include "daemon/control/server.h"
#include "daemon/monitoring/metrics.h"
#include "pipeline/engine/auto_engine.h"
#include "pipeline/engine/cpu_engine.h"
#include "tests/support/negotiated_fixture.h"
#include "tests/support/thread_sanitizer.h"
#include "tests/support/unruly_engine.h"

namespace warpseal::test {
namespace {

using control::Json;

class Threads : public NegotiatedTest {
 protected:
  static constexpr uint32_t kFirstSpi = 0x100;
  static constexpr size_t kBurst = 48;
  static constexpr size_t kPacketBytes = 1000;

  // `auto` keeps a cheap cipher on the CPU, and gives a burst of a costly one to the GPU.
  static Child child_with(uint32_t spi) {
    return {spi, 0, spi % 2 == 0 ? "aes128gcm16" : "seed-sha256"};
  }

  void TearDown() override {
    if (gateway) gateway->stop();
    NegotiatedTest::TearDown();
    server.reset();
    reloader.reset();
    metrics.reset();
    gateway.reset();
  }

  void start_daemon(Engine& chosen) {
    start_with(chosen, 2);
    add(child_with(kFirstSpi));
    write_file(0);
    reloader.emplace(file, load_config(file).config.value(), *gateway, counters);
    server.emplace(loop, socket, *gateway, &*reloader, counters);
    metrics.emplace(*gateway, counters, Clock::now());
    ignore_races_in(gateway->pool().memory());
    gateway->start_lanes();
  }

  // The fixture's configuration. A reload opens no device, so any names do.
  void write_file(unsigned dscp) const {
    std::ofstream(file) << R"(
      dpdk = { cores = "0-1"; };
      log_level = "error";
      ports = { plain = { device = "net_null0"; addresses = ["10.1.0.1/24"]; announce = false; };
                cipher = { device = "net_null1"; addresses = ["192.0.2.1/24"];
                           announce = false; }; };
      neighbours = ( { address = "10.1.0.2"; mac = "02:00:00:00:01:02"; },
                     { address = "192.0.2.2"; mac = "02:00:00:00:02:02"; } );
      policies = ( { name = "telnet"; action = "discard"; protocol = "tcp"; } );
      tunnels = ( { name = "tunnel-0"; keying = "ike"; local = "192.0.2.1"; remote = "192.0.2.2";
                    local_subnets = ["10.1.0.0/16"]; remote_subnets = ["10.2.0.0/24"];
                    dscp = )"
                        << dscp << "; } );";
  }

  void turn_main_loop() {
    loop.run_until(Clock::now() + std::chrono::microseconds(200));
    reloader->tick(Clock::now());
    server->announce(gateway->tick(Clock::now()));
    metrics->tick(Clock::now());
  }

  // Each direction has a queue of its own, so that one of them is handed from lane to lane.
  void offer_burst() {
    for (size_t i = 0; i < kBurst; ++i) {
      offer(kPlainPort, outward.sized(kPacketBytes, i), 0);
      const Data inner = inward.sized(kPacketBytes, i);
      offer(kCipherPort, sealed(child_with(kFirstSpi), inner, ++received_), 1);
    }
  }

  // It must cross whole and in order. Returns its last ESP packet.
  Data pass_burst() {
    offer_burst();
    turn_main_loop();
    const std::vector<Data> sent = await_packets(kCipherPort, kBurst);
    const std::vector<Data> delivered = await_packets(kPlainPort, kBurst);
    if (sent.size() != kBurst || delivered.size() != kBurst) {
      ADD_FAILURE() << sent.size() << " sent and " << delivered.size() << " delivered";
      return {};
    }
    for (size_t i = 0; i < kBurst; ++i) {
      EXPECT_EQ(opened(child_with(load_be32(&sent[i][20])), sent[i]),
                forwarded(outward.sized(kPacketBytes, i)));
      EXPECT_EQ(delivered[i], forwarded(inward.sized(kPacketBytes, i)));
    }
    return sent.back();
  }

  // Each on a thread and a connection of its own, while `work` runs again and again on this one.
  using Script = std::function<void(control::Client&)>;
  void run_clients(const std::vector<Script>& scripts, const std::function<void()>& work) {
    std::vector<std::future<void>> clients;
    clients.reserve(scripts.size());
    for (const Script& script : scripts) {
      clients.push_back(std::async(std::launch::async, [this, &script] {
        control::Client client(socket);
        script(client);
      }));
    }
    const std::jthread scraper([this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
        EXPECT_FALSE(metrics->Collect().empty());
      }
    });
    for (const std::future<void>& client : clients) {
      while (client.wait_for(Duration::zero()) != std::future_status::ready) {
        HasFailure() ? turn_main_loop() : work();
      }
    }
    for (std::future<void>& client : clients) client.get();
  }
  void run_clients(const std::vector<Script>& scripts) {
    run_clients(scripts, [this] { pass_burst(); });
  }

  static void rekey(control::Client& client, uint32_t times) {
    for (uint32_t spi = kFirstSpi + 1; spi <= kFirstSpi + times; ++spi) {
      const SaRequest sa = child_with(spi).request(Direction::kOutbound);
      Json request{{"op", "add_sa"},          {"tunnel", sa.tunnel},
                   {"direction", "outbound"}, {"spi", spi},
                   {"local", "192.0.2.1"},    {"remote", "192.0.2.2"},
                   {"key", to_hex(sa.key)},   {"suite", sa.suite->name},
                   {"soft", {{"packets", 1}}}};
      if (!sa.auth_key.empty()) request["auth_key"] = to_hex(sa.auth_key);
      client.demand(request);
      client.demand({{"op", "delete_sa"},
                     {"direction", "outbound"},
                     {"spi", spi - 1},
                     {"remote", "192.0.2.2"}});
    }
  }

  ScratchFolder folder;
  std::filesystem::path file = folder.path() / "warpseal.conf";
  std::filesystem::path socket = folder.path() / "control";
  ControlCounters counters;
  std::unique_ptr<Engine> own_engine;
  std::optional<Reloader> reloader;
  control::EventLoop loop;
  std::optional<control::Server> server;
  std::optional<Metrics> metrics;

 private:
  uint64_t received_ = 0;
};

TEST_P(Threads, ClientsRekeyRouteAndWatchUnderTraffic) {
  constexpr uint32_t kRounds = 12;
  start_daemon(engine());
  const Script route = [](control::Client& client) {
    for (uint32_t round = 0; round < kRounds / 2; ++round) {
      client.demand(
          {{"op", "add_route"}, {"port", "plain"}, {"to", "10.1.7.0/24"}, {"via", "10.1.0.2"}});
      client.demand({{"op", "delete_route"}, {"port", "plain"}, {"to", "10.1.7.0/24"}});
      // Lanes pass these in the route table, on their way to the plain link's longer prefix.
      for (const char* op : {"add_route", "delete_route"}) {
        for (const char* to : {"10.0.0.0/8", "10.1.0.0/16", "10.0.0.0/12"}) {
          client.demand({{"op", op}, {"type", "blackhole"}, {"to", to}});
        }
      }
    }
  };
  const Script report = [](control::Client& client) {
    for (uint32_t round = 0; round < kRounds; ++round) {
      EXPECT_EQ(client.demand({{"op", "status"}})["drops"]["encrypt"], Json::object());
      EXPECT_GE(client.demand({{"op", "list_sas"}, {"tunnel", "tunnel-0"}})["sas"].size(), 2);
    }
  };
  // Its sessions end with its connection, while the lanes write to them.
  const Script watch = [](control::Client& client) {
    client.demand({{"op", "capture"}, {"snap_length", 64}});
    client.demand({{"op", "trace"}, {"count", 1000}});
    for (const auto& [op, list] :
         {std::pair{"read_capture", "frames"}, {"read_trace", "packets"}}) {
      const Instant deadline = Clock::now() + std::chrono::minutes(1);
      while (client.demand({{"op", op}}).at(list).empty()) ASSERT_LT(Clock::now(), deadline) << op;
    }
  };
  run_clients({[](control::Client& client) { rekey(client, kRounds); }, route, report, watch});
  EXPECT_EQ(load_be32(&pass_burst().at(20)), kFirstSpi + kRounds);
}

TEST_P(Threads, ReloadsGoodAndBadOverlapRekeysUnderTraffic) {
  constexpr unsigned kRounds = 5;
  start_daemon(engine());
  const Script reload = [this](control::Client& client) {
    for (unsigned dscp = 1; dscp <= kRounds; ++dscp) {
      write_file(64);
      EXPECT_EQ(client.call({{"op", "reload"}})["errors"].size(), 1);
      write_file(dscp);
      client.demand({{"op", "reload"}});
    }
  };
  run_clients({reload, [](control::Client& client) { rekey(client, 2 * kRounds); }});
  EXPECT_EQ(pass_burst().at(1), kRounds << 2);
  EXPECT_EQ(counters.reloads_done.value(), kRounds);
  EXPECT_EQ(counters.reloads_failed.value(), kRounds);
}

INSTANTIATE_TEST_SUITE_P(Engines, Threads, testing::Values("cpu", "gpu", "auto", "auto_on_host"),
                         EngineTest::name);

using ThreadsInFailover = Threads;

TEST_P(ThreadsInFailover, AutoLeavesAGpuThatBreaksWhileTheLanesRun) {
  auto made = std::make_unique<UnrulyEngine>(kKeySlots);
  UnrulyEngine& gpu = *made;
  gpu.ends_batches_at_once = true;
  own_engine = make_auto_engine(make_cpu_engine(kKeySlots), std::move(made), kKeySlots);
  start_daemon(*own_engine);
  pass_burst();

  const Script break_gpu = [&](control::Client& client) {
    gpu.break_down(UnrulyEngine::Health::kRefusesKeys);
    rekey(client, 2);
  };
  // Either comes first: the supervisor is refused a key, or a lane gives up on a batch.
  const Script report = [&](control::Client& client) {
    const Instant deadline = Clock::now() + std::chrono::minutes(1);
    while (!own_engine->failure() && !gateway->has_failed_over()) {
      ASSERT_LT(Clock::now(), deadline);
      std::this_thread::yield();
    }
    EXPECT_EQ(client.demand({{"op", "status"}})["engine"], "cpu");
  };
  // Batches that the GPU had are lost, and all else crosses.
  uint64_t offered = 0;
  uint64_t crossed = 0;
  const auto lost = [&] {
    return gateway->drops(Direction::kOutbound, Drop::kEngineFailure) +
           gateway->drops(Direction::kInbound, Drop::kEngineFailure);
  };
  run_clients({break_gpu, report}, [&] {
    offer_burst();
    const Instant deadline = Clock::now() + std::chrono::minutes(1);
    for (offered += 2 * kBurst; crossed + lost() < offered; turn_main_loop()) {
      ASSERT_LT(Clock::now(), deadline);
      crossed += frames_so_far(kPlainPort).size() + frames_so_far(kCipherPort).size();
    }
  });
  EXPECT_EQ(load_be32(&pass_burst().at(20)), kFirstSpi + 2);
  buffers_withheld = lost();
}

INSTANTIATE_TEST_SUITE_P(Engines, ThreadsInFailover, testing::Values("cpu"), EngineTest::name);

}  // namespace
}  // namespace warpseal::test
