// The real lanes, scheduler and supervisor, driven by a seed through all that can go wrong.
// WARPSEAL_SEED=N runs that seed alone. It repeats exactly, but for every tenth, which has epochs
// and so key workers on threads of their own. From seed 1000 on, tunnels need several lanes.
// From seed 2000 on, routes choose the tunnels, and a tenant has the same addresses.
#include <rte_malloc.h>

#include "common/refusal.h"
#include "pipeline/engine/auto_engine.h"
#include "pipeline/engine/cpu_engine.h"
#include "tests/simulation/auditor.h"
#include "tests/support/negotiated_fixture.h"
#include "tests/support/unruly_engine.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kFirstBusySeed = 1000;
constexpr uint64_t kFirstRoutedSeed = 2000;
constexpr VrfId kTenant = VrfId::kFirstTenant;

// Tunnel 0 is negotiated, and tunnel 1 has static keys. The tenant's is tunnel 2.
class Simulation : public NegotiatedTest {
 public:
  explicit Simulation(uint64_t seed)
      : random_(seed),
        has_epochs_(seed % 10 == 0),
        is_busy_(seed >= kFirstBusySeed && seed < kFirstRoutedSeed),
        is_routed_(seed >= kFirstRoutedSeed) {
    config.key_slots = has_epochs_ ? kKeySlots : 64;
    config.allow_research_ciphers = true;
    config.scheduler.depth = 2 + below(7);
    config.tunnels[0].epoch_bytes = uint64_t{1} << 30;
    add_tunnel("10.2.1.0/24", has_epochs_ ? "seal-sha256" : any_suite()).epoch_bytes = 4096;
    if (is_routed_) add_tenant_and_interfaces();
    fixed_ = config.tunnels[1];
    auto gpu = std::make_unique<UnrulyEngine>(*config.key_slots);
    gpu_ = gpu.get();
    gpu_->skips_jobs = below(2) == 0;
    engine_ = make_backed_engine(make_cpu_engine(*config.key_slots), std::move(gpu));
    start_with(*engine_, (is_busy_ ? 2 : 1) + below(3));
    for (const PortId port : kPorts) let_port_refuse(port);
    auditor_.learn(fixed_.outbound.spi, reference_for(1, kPlainPort), "10.2.1.2");
    fixed_peer_.emplace(reference_for(1, kCipherPort));
    rekey();
    if (!is_routed_) return;
    auditor_.learn(tenant_.outbound.spi, reference_for(2, kPlainPort), "10.2.1.2", kTenant);
    tenant_peer_.emplace(reference_for(2, kCipherPort));
    for (size_t tunnel = 0; tunnel < 3; ++tunnel) toggle_route(tunnel);
  }
  ~Simulation() override {
    gpu_->ends_batches_at_once = true;
    // DPDK would keep them for the next port with that id.
    for (const auto& [port, queue, callback] : callbacks_) {
      rte_eth_remove_tx_callback(port, queue, callback);
      rte_free(const_cast<rte_eth_rxtx_callback*>(callback));
    }
    gateway.reset();
  }

  void TestBody() override {
    for (int i = 0; i < (is_busy_ ? 1500 : 600) && !HasFailure(); ++i) act();
    if (!HasFailure()) calm_down();
    check_the_end();
  }

  ByDirection<uint64_t> shared{};  // packets

 private:
  size_t below(size_t end) { return random_() % end; }
  std::string any_suite() {
    return std::array{"aes128gcm16", "aes256-sha256", "chacha20poly1305", "seedgcm16"}[below(4)];
  }
  static Ip hosts(size_t tunnel, PortId from) {
    const std::string far = fmt::format("10.2.{}.2", std::min<size_t>(tunnel, 1));
    return from == kPlainPort ? Ip{"10.1.0.2", far} : Ip{far, "10.1.0.2"};
  }
  static VrfId vrf_of(size_t tunnel) { return tunnel == 2 ? kTenant : VrfId::kMain; }

  // The cipher side's default route must take nothing.
  void add_tenant_and_interfaces() {
    config.vrfs.push_back({"tenant"});
    PortConfig& plain = config.ports[kPlainPort];
    plain.links.push_back({.vlan = {0, 7}, .addresses = plain.links[0].addresses, .vrf = kTenant});
    plain.routes.push_back({plain.routes[0].to, std::nullopt, 1});
    plain.neighbours.push_back({plain.neighbours[0].address, kHostMac, 1});
    config.ports[kCipherPort].routes.push_back({kAllIpv4, parse_address("192.0.2.2")});
    add_tunnel("10.2.1.0/24", any_suite()).vrf = kTenant;
    for (TunnelConfig& tunnel : config.tunnels) tunnel.interface = {tunnel.name};
    tenant_ = config.tunnels[2];
  }

  void toggle_route(size_t tunnel) {
    const std::string far = hosts(tunnel, kPlainPort).destination;
    const StaticRoute route{*parse_prefix(far), fmt::format("tunnel-{}", tunnel)};
    try {
      has_route_[tunnel] ? gateway->rib().remove(route) : gateway->rib().add(route);
    } catch (const Refusal&) {  // a reload has removed the tunnel
      return;
    }
    gateway->publish_routes();
    has_route_[tunnel] = !has_route_[tunnel];
    auditor_.note_route(far, vrf_of(tunnel), has_route_[tunnel]);
  }

  void let_port_refuse(PortId port) {
    uint16_t id = 0;
    ASSERT_EQ(rte_eth_dev_get_port_by_name(ports[port]->device().c_str(), &id), 0);
    const auto take = [](uint16_t, uint16_t, rte_mbuf**, uint16_t count, void* most) {
      return std::min(count, *static_cast<uint16_t*>(most));
    };
    for (size_t queue = 0; queue < ports[port]->queues(); ++queue) {
      const auto* callback = rte_eth_add_tx_callback(id, queue, take, &port_takes_[port]);
      ASSERT_NE(callback, nullptr);
      callbacks_.push_back({id, static_cast<uint16_t>(queue), callback});
    }
  }

  void act() {
    const size_t roll = below(is_busy_ && below(4) != 0 ? 600 : 1000);
    const size_t queue = below(gateway->lanes().size());
    if (is_routed_ && below(30) == 0) {
      toggle_route(below(3));
    } else if (is_busy_ && below(100) == 0) {
      flood(kPorts[below(2)], below(2), queue);
    } else if (roll < 400) {
      gateway->lanes()[queue]->step(now += 20us);
    } else if (roll < 600) {
      gpu_->work(random_);
    } else if (roll < 760) {
      const size_t tunnel = below(is_routed_ ? 3 : 2);
      const PortId from = kPorts[below(2)];
      for (size_t i = 1 + below(below(20) == 0 ? 100 : 6); i > 0; --i) send(from, tunnel, queue);
    } else if (roll < 820) {
      attack(queue);
    } else if (roll < 900) {
      gateway->tick(now += 1ms * below(below(10) == 0 ? 120 : 3));
    } else if (roll < 940) {
      port_takes_[kPorts[below(2)]] = std::array<uint16_t, 4>{0, 1, 999, 999}[below(4)];
    } else if (roll < 965) {
      rekey();
    } else if (roll < 985) {
      delete_an_sa();
    } else if (roll < 999) {
      reload(below(3) != 0);
    } else {
      gpu_->break_down(static_cast<UnrulyEngine::Health>(1 + below(3)));
    }
    audit();
  }

  Data seal(size_t tunnel, const Data& inner, uint64_t leap = 0) {
    ReferenceEsp& peer = tunnel == 0 ? *child_peer_ : tunnel == 1 ? *fixed_peer_ : *tenant_peer_;
    const uint64_t sequence = leap != 0 ? peer_sequence_[tunnel] + leap : ++peer_sequence_[tunnel];
    const Iv iv =
        tunnel == 1 && has_epochs_ ? Epoch{7, sequence / 9}.iv(sequence % 9) : Iv{7, sequence};
    return outer_around(peer.seal(peer.with_trailer(inner, 4), sequence, iv));
  }

  void send(PortId from, size_t tunnel, size_t queue, size_t size = 0) {
    const uint64_t spi = from == kCipherPort && tunnel == 0 ? newest_.spi : 0;
    // A twin on another queue may get there first.
    const bool is_replayed = from == kCipherPort && size == 0 && below(8) == 0;
    const uint64_t order = is_replayed ? Auditor::kAnyOrder : spi << 16 | tunnel << 8 | queue;
    size = size != 0 ? size : 40 + below(below(8) == 0 ? 1300 : 60);
    const Data inner = auditor_.issue(from, hosts(tunnel, from), size, order, vrf_of(tunnel));
    const Data packet = from == kPlainPort ? inner : seal(tunnel, inner);
    if (is_replayed) recorded_.push_back(packet);
    if (tunnel != 2 || from != kPlainPort) return offer(from, packet, queue);
    offer_frame(from,
                frame(gateway->port(from).mac(), kHostMac, 0x8100, be16(7) + be16(0x0800) + packet),
                queue);
  }

  // It stops short of what a port's queue holds.
  void flood(PortId from, size_t tunnel, size_t queue) {
    for (size_t i = 200 + below(600); i > 0 && gateway->pool().in_use() < 3000; --i) {
      send(from, tunnel, queue);
      if (from == kCipherPort && below(100) == 0) attack(queue);
    }
  }

  void attack(size_t queue) {
    const size_t tunnel = below(2);
    const Data contraband = Auditor::contraband(hosts(tunnel, kCipherPort));
    const size_t kind = below(5);
    if (kind == 0) {
      Data forged = seal(tunnel, contraband, 1 << 24);
      forged[forged.size() - 1 - below(40)] ^= 1;
      offer(kCipherPort, forged, queue);
    } else if (kind == 1) {
      offer(kCipherPort, contraband, queue);
    } else if (kind == 2) {
      offer(kCipherPort, seal(1 - tunnel, contraband), queue);
    } else if (!recorded_.empty()) {
      const size_t age = below(std::min<size_t>(recorded_.size(), kind == 3 ? 2 : 999));
      offer(kCipherPort, recorded_[recorded_.size() - 1 - age], queue);
    }
  }

  void rekey() {
    while (installed_.size() > 12) delete_an_sa();
    newest_ = {newest_.spi + 1, 0, any_suite()};
    auditor_.learn(newest_.spi, newest_.peer(Direction::kOutbound), "10.2.0.2");
    child_peer_.emplace(newest_.peer(Direction::kInbound));
    peer_sequence_[0] = 0;
    add(newest_);
    for (const PortId from : kPorts) installed_.emplace_back(newest_, from);
  }

  void delete_an_sa() {
    if (installed_.empty()) return;
    const auto chosen = installed_.begin() + static_cast<ptrdiff_t>(below(installed_.size()));
    remove(chosen->first, direction_at(chosen->second),
           1ms * (chosen->second == kCipherPort ? below(3) : 0));
    installed_.erase(chosen);
  }

  bool reload(bool with_static_tunnel) {
    config.tunnels.resize(1);
    if (with_static_tunnel) config.tunnels.push_back(fixed_);
    if (is_routed_) config.tunnels.push_back(tenant_);
    config.tunnels.back().encapsulation.dscp = below(2) == 0 ? std::optional(1) : std::nullopt;
    try {
      gateway->reload(config, Gateway::Compiled(config), now);
      return true;
    } catch (const Refusal&) {  // lanes and key workers that lag hold on to the old keys
      return false;
    }
  }

  void audit() {
    for (const Data& frame : frames_so_far(kCipherPort)) {
      auditor_.judge_cipher_side(part(frame, kEthernetBytes));
    }
    for (const Data& frame : frames_so_far(kPlainPort)) {
      const bool is_tagged = load_be16(&frame.at(12)) == 0x8100;
      auditor_.judge_plain_side(part(frame, kEthernetBytes + (is_tagged ? 4 : 0)),
                                is_tagged ? kTenant : VrfId::kMain);
    }
  }

  void run_until_idle() {
    const Instant deadline = Clock::now() + 30s;
    for (bool is_busy = true; is_busy && !HasFailure(); audit()) {
      ASSERT_LT(Clock::now(), deadline) << "packets are stuck in the gateway";
      is_busy = false;
      if (!gpu_->is_sound()) gpu_->work(random_);
      if (!gpu_->is_sound() && !gateway->has_failed_over()) now += 1ms;
      for (const auto& lane : gateway->lanes()) is_busy |= lane->step(now);
      for (const auto& lane : gateway->lanes()) is_busy |= lane->has_work_in_flight();
    }
    gateway->tick(now);
  }

  // Whatever happened, every tunnel works again: for long enough to use each epoch slot anew.
  void calm_down() {
    port_takes_ = {999, 999};
    gpu_->ends_batches_at_once = true;
    for (int i = 0; i < 2; ++i) run_until_idle();
    for (const Instant deadline = Clock::now() + 30s; !reload(true); run_until_idle()) {
      ASSERT_LT(Clock::now(), deadline) << "an old SA never ends";
    }
    rekey();
    run_until_idle();
    for (size_t tunnel = 0; is_routed_ && tunnel < 3; ++tunnel) {
      if (!has_route_[tunnel]) toggle_route(tunnel);
    }
    send(kPlainPort, 0, 0);  // which finds a GPU that broke while it was idle
    run_until_idle();
    const size_t before = auditor_.passed();
    const size_t rounds = has_epochs_ ? 400 : 3;
    for (size_t i = 0; i < rounds; ++i) {
      for (const PortId from : kPorts) send(from, i < (is_routed_ ? 3 : 1) ? i : 1, 0, 1400);
    }
    run_until_idle();
    EXPECT_EQ(auditor_.passed() - before, 2 * rounds)
        << "a tunnel does not work again: " << testing::PrintToString(drops());
  }

  void check_the_end() {
    if (HasFailure()) return;
    const bool has_failed_over = gateway->has_failed_over();
    EXPECT_EQ(has_failed_over, !gpu_->is_sound());
    for (const auto& lane : gateway->lanes()) {
      for (const Direction way : kDirections) shared[way] += lane->activity().shared[way].value();
    }
    gateway->stop();
    if (has_failed_over) {
      buffers_withheld = gateway->pool().in_use();
      EXPECT_LE(buffers_withheld, drops()["engine_failure"] + 3 * limits::kEsnProbesAtOnce);
    } else {
      EXPECT_EQ(gpu_->keys_held(), 0);
    }
    TearDown();
  }

  std::mt19937_64 random_;
  bool has_epochs_;
  bool is_busy_;
  bool is_routed_;
  std::unique_ptr<Engine> engine_;
  UnrulyEngine* gpu_;
  Auditor auditor_;
  TunnelConfig fixed_;
  TunnelConfig tenant_;
  std::array<bool, 3> has_route_{};
  Child newest_{0x100};
  std::vector<std::pair<Child, PortId>> installed_;
  std::optional<ReferenceEsp> child_peer_;
  std::optional<ReferenceEsp> fixed_peer_;
  std::optional<ReferenceEsp> tenant_peer_;
  std::array<uint64_t, 3> peer_sequence_{};
  std::vector<Data> recorded_;
  std::array<uint16_t, 2> port_takes_{999, 999};
  std::vector<std::tuple<uint16_t, uint16_t, const rte_eth_rxtx_callback*>> callbacks_;
};

class Seeds : public testing::TestWithParam<uint64_t> {};

TEST_P(Seeds, KeepEveryInvariant) {
  const char* chosen = secure_getenv("WARPSEAL_SEED");
  if (chosen != nullptr && GetParam() != 0) GTEST_SKIP();
  const uint64_t first = chosen != nullptr ? std::stoull(chosen) : GetParam();
  const uint64_t count = chosen != nullptr          ? 1
                         : first < kFirstBusySeed   ? 250
                         : first < kFirstRoutedSeed ? 60
                                                    : 120;
  ByDirection<uint64_t> seeds_that_shared{};
  for (uint64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(fmt::format("WARPSEAL_SEED={}", seed));
    Simulation simulation(seed);
    simulation.TestBody();
    if (HasFailure()) return;
    for (const Direction way : kDirections)
      seeds_that_shared[way] += simulation.shared[way] > 0 ? 1 : 0;
  }
  if (first < kFirstBusySeed || first >= kFirstRoutedSeed) return;
  for (const Direction way : kDirections) EXPECT_GE(seeds_that_shared[way], count / 3);
}

INSTANTIATE_TEST_SUITE_P(Simulation, Seeds,
                         testing::Values(0, 250, 500, 750, kFirstBusySeed, kFirstBusySeed + 60,
                                         kFirstRoutedSeed));

}  // namespace
}  // namespace warpseal::test
