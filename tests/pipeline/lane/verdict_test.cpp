// One verdict for a packet, whatever came before it. WARPSEAL_SEED=N runs that seed alone.
#include <fmt/format.h>

#include <set>

#include "pipeline/engine/cpu_engine.h"
#include "tests/support/negotiated_fixture.h"

namespace warpseal::test {
namespace {

class Verdicts : public GatewayTest {};

TEST_P(Verdicts, AFragmentThatEndsOutOfRangeIsMalformedAfterAnOrdinaryPacketToo) {
  start();
  uint64_t sequence = 0;
  for (int round = 0; round < 2; ++round) {
    for (const uint16_t offset : {8190, 0}) {
      inward.fragment = outward.fragment = offset;
      EXPECT_EQ(through(kCipherPort, from_peer(inward.sized(100), ++sequence)).empty(),
                offset != 0);
      EXPECT_EQ(through(kPlainPort, outward.sized(100)).empty(), offset != 0);
    }
  }
  EXPECT_EQ(drops(), (Drops{{"malformed", 4}}));
}

WARPSEAL_ON_EACH_ENGINE(Verdicts);

// A random configuration and random packets, from so few addresses and ports that flows meet in
// the cache. The first tunnel has two child SAs, and the second has static keys and IPv6.
class RandomTraffic : public NegotiatedTest {
 public:
  RandomTraffic(uint64_t seed, Engine& cpu, std::set<std::string>& seen)
      : random_(seed), seen_(seen), engine_(cpu) {}

  using NegotiatedTest::kKeySlots;

  void TestBody() override {
    configure();
    std::vector<Case> cases(kCases);
    for (Case& one : cases) one = make_case();

    std::vector<Result> cold;
    for (const Case& one : cases) {
      gateway->trace({});  // a new snapshot, and so an empty flow cache
      cold.push_back(run({&one, 1}));
      for (const auto& [what, count] : cold.back()) seen_.insert(what.substr(0, what.find(':')));
    }
    for (size_t i = 0; i < 2 * kCases; ++i) {
      const size_t which = below(kCases);
      frame_shift = chance(30) ? 2 : 0;  // such a frame is not parsed inline
      ASSERT_EQ(run({&cases[which], 1}), cold[which]) << "warm: " << describe(cases[which]);
    }
    frame_shift = 0;
    for (size_t first = 0; first < kCases; first += kBurst) {
      if (chance(50)) gateway->trace({});
      Result expected;
      for (size_t i = first; i < first + kBurst; ++i) {
        for (const auto& [what, count] : cold[i]) expected[what] += count;
      }
      ASSERT_EQ(run(std::span(cases).subspan(first, kBurst)), expected) << "burst at " << first;
    }
    TearDown();
  }

 private:
  static constexpr size_t kBurst = 40;  // within the limit on ICMP errors
  static constexpr size_t kCases = 4 * kBurst;

  enum Way : uint8_t { kFromPlain, kInTheClear, kByChild0, kByChild1, kByStatic };
  struct Case {
    Way way;
    std::vector<Data> packets;  // a later fragment comes with its first
  };
  // How often each drop reason, policy, or frame without its varying fields came about.
  using Result = std::map<std::string, int64_t>;

  size_t below(size_t end) { return random_() % end; }
  bool chance(size_t percent) { return below(100) < percent; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  uint16_t any_port() { return pick<uint16_t>({53, 80, 81, 4500}); }
  static std::string describe(const Case& one) {
    return fmt::format("way {}, {}", int{one.way}, to_hex(one.packets.back()));
  }

  void configure() {
    add_ipv6();
    TunnelConfig& second = add_tunnel("10.3.0.0/24");
    second.local_subnets = {*parse_prefix(pick({"10.1.0.0/16", "10.0.0.0/8"})),
                            *parse_prefix("2001:db8:1::/48")};
    second.remote_subnets.push_back(*parse_prefix(pick({"2001:db8:3::/64", "2001:db8:3::/126"})));
    second.encapsulation.in_udp = in_udp_ = chance(50);
    second.encapsulation.keepalive = {};
    config.tunnels[0].local_subnets[0] = second.local_subnets[0];
    for (const char* host : {"10.1.0.3", "10.1.0.130", "2001:db8:1::3"}) {
      config.ports[kPlainPort].neighbours.push_back({*parse_address(host), kHostMac});
    }
    config.ports[kCipherPort].routes.push_back({kAllIpv4, parse_address("192.0.2.2")});
    is_tagged_ = chance(50);
    for (PortConfig& port : config.ports)
      port.links[0].vlan = {0, is_tagged_ ? kVlan : uint16_t{0}};
    for (size_t count = below(4); count > 0; --count) add_random_policy();

    start_with(engine_, 1 + below(2));
    Selector narrow = subnet(pick({"10.1.0.0/25", "10.1.0.2/32", "10.0.0.0/8"}));
    if (chance(50)) narrow = {narrow.first, narrow.last, 6, {80, 80}};
    add_policy(2, narrow, subnet(pick({"10.2.0.0/24", "10.2.0.3/32"})));
    add_policy(1, subnet("10.0.0.0/8"), subnet(pick({"10.2.0.0/24", "10.2.0.0/25"})));
    for (const Child& child : children_) add(child);
  }

  void add_random_policy() {
    Policy& policy = config.policies.emplace_back();
    policy.action = pick({Action::kBypass, Action::kDiscard});
    policy.notifies = chance(50);
    if (chance(50))
      policy.local_subnets = {*parse_prefix(pick({"10.1.0.3/32", "2001:db8:1::2/128"}))};
    if (chance(70))
      policy.remote_subnets = {*parse_prefix(pick({"10.3.0.128/25", "203.0.113.9/32"}))};
    if (chance(60)) policy.protocol = pick<uint8_t>({6, 17, 47});
    if (policy.protocol.value_or(47) == 47 || chance(30)) return;
    const uint16_t port = any_port();
    (chance(50) ? policy.local_ports : policy.remote_ports) = {{port, port}};
  }

  Ip any_header(bool is_outbound, bool is_ipv6) {
    Ip ip;
    ip.source = is_ipv6 ? pick({"2001:db8:1::2", "2001:db8:1::3", "2001:db8:1::1", "fe80::2"})
                        : pick({"10.1.0.2", "10.1.0.2", "10.1.0.3", "10.1.0.130", "10.1.0.1",
                                "10.3.0.2", "10.2.0.2", "172.16.0.2"});
    ip.destination =
        is_ipv6
            ? pick({"2001:db8:3::2", "2001:db8:3::9", "2001:db8:4::2"})
            : pick({"10.2.0.2", "10.2.0.3", "10.2.0.130", "10.3.0.2", "10.3.0.130", "203.0.113.9"});
    if (!is_outbound) std::swap(ip.source, ip.destination);
    ip.protocol = pick<uint8_t>({6, 6, 17, 17, 47, 50});
    ip.ttl = chance(8) ? 1 : 64;
    ip.tos = pick<uint8_t>({0, 0xb8, 0x2a});
    ip.id = ++id_;
    ip.fragment = 0x4000;
    return ip;
  }

  Data any_payload(const Ip& ip) {
    const Data body = noise(chance(5) ? 1430 : 24 + below(40), random_());
    if (ip.protocol == 17) return udp(any_port(), any_port(), body);
    if (ip.protocol != 6) return body;
    return tcp(any_port(), any_port(), pick<uint8_t>({0x02, 0x10}), hex("020405b4")) + body;
  }

  Case make_case() {
    const Way way = pick({kFromPlain, kFromPlain, kInTheClear, kByChild0, kByChild1, kByStatic});
    const bool is_ipv6 = way != kByChild0 && way != kByChild1 && chance(35);
    Ip ip = any_header(way == kFromPlain, is_ipv6);
    Data payload = any_payload(ip);
    if (chance(25)) payload.resize(std::min<size_t>(payload.size(), 64));
    if (payload.size() == 64 && chance(60)) return {way, in_fragments(ip, payload, {0, 32})};
    if (chance(10)) {
      Ip quoted = any_header(way != kFromPlain, is_ipv6);
      quoted.source = ip.destination;
      payload = chance(50) ? icmp_message(is_ipv6 ? 1 : 3, 1, 0,
                                          part(quoted.around(any_payload(quoted)), 0, 44))
                           : icmp_message(is_ipv6 ? 128 : 8, 0, 0, payload);
      payload.resize(std::min<size_t>(payload.size(), 100));
      ip.protocol = is_ipv6 ? 58 : 1;
      return {way, {ip.around_checked(payload)}};
    }
    if (chance(8)) payload.resize(below(12));
    if (chance(8)) {
      ip.options = is_ipv6 ? Data{ip.protocol, 0, 1, 4, 0, 0, 0, 0} : Data{1, 1, 1, 0};
      if (is_ipv6) ip.protocol = 60;
    }
    if (payload.size() < 100 && chance(8)) ip.fragment = pick<uint16_t>({8190, 100});
    Data packet = ip.around(payload);
    if (chance(5)) packet[1 + below(is_ipv6 ? 5 : 11)] ^= 1 << below(8);
    return {way, {packet}};
  }

  void send(Way way, const Data& packet) {
    Data outer = packet;
    outer_from_peer.protocol = way == kByStatic && in_udp_ ? 17 : 50;
    if (way == kByStatic) outer = from_peer(packet, ++sequence_, 1);
    if (way == kByChild0 || way == kByChild1) {
      outer = sealed(children_[way - kByChild0], packet, ++sequence_);
    }
    const PortId port = way == kFromPlain ? kPlainPort : kCipherPort;
    const Data typed = be16(ether_type_of(outer)) + outer;
    const Data rest = is_tagged_ ? hex("8100") + be16(kVlan) + typed : typed;
    offer_frame(port, part(gateway->port(port).mac(), 0) + part(kHostMac, 0) + rest);
  }

  std::string without_varying_fields(PortId port, const Data& frame) {
    const size_t at = kEthernetBytes + (is_tagged_ ? 4 : 0);
    const Data ip = part(frame, at);
    if (port == kPlainPort) return "plain:" + to_hex(frame);
    if (ip[0] != 0x45 || part(ip, 12, 4) != address("192.0.2.1") || ip[9] == 1) {
      return "clear:" + to_hex(frame);
    }
    const std::string front = to_hex(part(frame, 0, at + 4) + part(ip, 6, 4));
    const std::array opened_by{opened(children_[0], ip), opened(children_[1], ip),
                               opened_by_peer(ip, 0, 1)};
    const auto inner = std::ranges::find_if_not(opened_by, &Data::empty);
    if (inner == opened_by.end()) return "unknown:" + to_hex(frame);
    return fmt::format("esp{}:{} {}", inner - opened_by.begin(), front, to_hex(*inner));
  }

  void add_counters(Result& result, int64_t sign) {
    for (const Direction direction : kDirections) {
      for (size_t reason = 0; reason < kDropNames.size(); ++reason) {
        result[fmt::format("{}:{}", kDropNames[reason], name_of(direction))] +=
            sign * static_cast<int64_t>(gateway->drops(direction, static_cast<Drop>(reason)));
      }
      for (size_t policy = 0; policy <= config.policies.size(); ++policy) {
        for (size_t lane = 0; lane < gateway->lanes().size(); ++lane) {
          const Spd::Count& count = gateway->snapshot()->spd->count(policy, lane, direction);
          result[fmt::format("counted:{} {}", policy, name_of(direction))] +=
              sign * static_cast<int64_t>(count.bytes.value());
        }
      }
    }
  }

  Result run(std::span<const Case> cases) {
    now += std::chrono::milliseconds(2 * cases.size());  // for the limit on ICMP errors
    Result result;
    add_counters(result, -1);
    for (const auto& [way, packets] : cases) {
      for (const Data& packet : packets) send(way, packet);
    }
    for (const PortId port : kPorts) {
      for (const Data& frame : frames_from(port)) {
        if (is_unicast(load_native<Mac>(frame.data())))
          ++result[without_varying_fields(port, frame)];
      }
    }
    add_counters(result, 1);
    std::erase_if(result, [](const auto& entry) { return entry.second == 0; });
    return result;
  }

  static constexpr uint16_t kVlan = 7;
  std::mt19937_64 random_;
  std::set<std::string>& seen_;
  const std::array<Child, 2> children_{Child{.spi = 0x301, .group = 1},
                                       Child{.spi = 0x302, .group = 2}};
  Engine& engine_;
  bool in_udp_ = false;
  bool is_tagged_ = false;
  uint16_t id_ = 0;
  uint64_t sequence_ = 0;
};

TEST(AnyPacket, GetsTheSameResultWithColdAndWarmCachesAloneAndInABurst) {
  const char* chosen = secure_getenv("WARPSEAL_SEED");
  const uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  const auto cpu = make_cpu_engine(RandomTraffic::kKeySlots);
  std::set<std::string> seen;
  for (uint64_t seed = first; seed < first + (chosen != nullptr ? 1 : 60); ++seed) {
    SCOPED_TRACE(fmt::format("WARPSEAL_SEED={}", seed));
    RandomTraffic(seed, *cpu, seen).TestBody();
    if (HasFailure()) return;
  }
  EXPECT_FALSE(seen.contains("unknown"));
  if (chosen != nullptr) return;
  EXPECT_THAT(seen, testing::IsSupersetOf({"plain", "clear", "esp0", "esp1", "esp2", "counted",
                                           "malformed", "no_tunnel", "no_sa", "policy", "no_route",
                                           "stray_fragment", "selector_mismatch", "ttl_expired",
                                           "too_big", "unsupported_protocol"}));
}

}  // namespace
}  // namespace warpseal::test
