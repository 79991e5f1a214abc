#include "tools/bench/installer.h"

#include "common/hex.h"
#include "daemon/control/client.h"
#include "pipeline/ipsec/random.h"

namespace warpseal::bench {
namespace {

constexpr uint32_t kTunnels = 1000;
constexpr uint32_t kFirstHost = 0xac10'0000;            // 172.16.0.0, where no traffic goes
constexpr uint64_t kIpv6Hosts = 0x2001'0002'0000'0003;  // nor to 2001:2:0:3::/64
constexpr uint32_t kFirstSpi = 0x8000'0000;
constexpr std::chrono::milliseconds kMinSleep{2};

std::string name_of_tunnel(uint32_t number) {
  return "ike-" + std::to_string(number);
}

std::string random_key(size_t size) {
  std::vector<uint8_t> key(size);
  fill_randomly(key);
  return to_hex(key);
}

}  // namespace

void Installer::add_tunnels(Config& config) {
  TunnelConfig tunnel = config.tunnels.front();
  tunnel.is_negotiated = true;
  const bool is_ipv6 = tunnel.local_subnets.front().address.is_ipv6;
  for (uint32_t i = 0; i < kTunnels; ++i) {
    tunnel.name = name_of_tunnel(i);
    tunnel.remote_subnets = {is_ipv6 ? Prefix{{kIpv6Hosts, i}, 128}
                                     : Prefix{Ipv4{kFirstHost + i}, 32}};
    config.tunnels.push_back(tunnel);
  }
  config.allow_research_ciphers = true;
}

Installer::Installer(Gateway& gateway, const Config& config, unsigned core)
    : socket_(config.state_dir / "control"),
      model_{{"local", to_string(config.tunnels.front().local)},
             {"remote", to_string(*config.tunnels.front().remote)},
             {"suite", config.tunnels.front().suite->name},
             {"op", "add_sa"}},
      server_(loop_, socket_, gateway, nullptr, counters_) {
  run_on_cores({&core, 1});
}

Installer::~Installer() {
  try {
    if (running_.valid()) stop();
    run_on_cores(cores_before_);
  } catch (const std::exception&) {
    // The failure that ends the run is the one to report.
  }
}

void Installer::start(double installs_per_second) {
  stopping_ = false;
  running_ = std::async(std::launch::async, &Installer::run, this, installs_per_second);
}

uint64_t Installer::stop() {
  stopping_ = true;
  while (running_.wait_for(Duration::zero()) != std::future_status::ready) {
    serve_until(Clock::now() + std::chrono::microseconds(100));
  }
  return running_.get();
}

uint64_t Installer::run(double installs_per_second) {
  control::Client client(socket_);
  const auto call = [&](const control::Json& request) {
    const control::Json answer = client.call(request);
    if (!answer.value("ok", false)) throw std::runtime_error(answer.value("message", "refused"));
  };
  const Suite& suite = *find_suite(model_["suite"].get<std::string>());
  const Instant start = Clock::now();
  uint64_t count = 0;
  while (!stopping_) {
    // One sleep ahead, so that it is never behind when it is stopped.
    if (static_cast<double>(count) >=
        in_seconds(Clock::now() + 2 * kMinSleep - start) * installs_per_second) {
      std::this_thread::sleep_for(kMinSleep);
      continue;
    }
    const char* direction = installed_ % 2 == 0 ? "inbound" : "outbound";
    const uint32_t spi = kFirstSpi + installed_;
    model_["tunnel"] = name_of_tunnel(installed_ / 2 % kTunnels);
    model_["direction"] = direction;
    model_["spi"] = spi;
    model_["key"] = random_key(suite.key_bytes());
    model_["auth_key"] = random_key(suite.auth_key_bytes());
    call(model_);
    if (installed_++ >= 2 * kTunnels) {
      call({{"op", "delete_sa"},
            {"direction", direction},
            {"spi", spi - 2 * kTunnels},
            {"remote", model_["remote"]}});
    }
    ++count;
  }
  return count;
}

}  // namespace warpseal::bench
