#include "tools/bench/flows.h"

#include <bit>
#include <numeric>
#include <random>

namespace warpseal::bench {
namespace {

// Linux's range of ephemeral ports.
constexpr uint32_t kFirstClientPort = 32768;
constexpr uint32_t kClientPorts = 28232;
constexpr std::array<uint16_t, 8> kServerPorts{53, 69, 123, 161, 443, 514, 1194, 1812};
static_assert(kFirstClientPort > Flow::kLastUnusedPort &&
              std::ranges::max(kServerPorts) < Flow::kFirstUnusedPort);
static_assert(Flow::kMaxCount <= size_t{kClientPorts} * AddressPlan::kLocalHosts);

// The client's port and the local host follow from `id`, and so tell all flows apart.
Flow random_flow(uint32_t id, uint16_t tunnel, unsigned host_bits, std::mt19937& random) {
  constexpr uint64_t kScatter = 7919;
  static_assert(std::gcd(kScatter, kClientPorts) == 1);
  const uint64_t port = id * kScatter % kClientPorts;
  const uint64_t host = (id / kClientPorts + port) % AddressPlan::kLocalHosts;
  Flow flow{
      .tunnel = tunnel,
      .remote_host = static_cast<uint16_t>(tunnel << host_bits | random() % (1U << host_bits)),
      .source_port = static_cast<uint16_t>(kFirstClientPort + port),
      .destination_port = kServerPorts[random() % kServerPorts.size()],
      .local_host = static_cast<uint8_t>(AddressPlan::kFirstLocalHost + host)};
  if (random() % 2 == 0) std::swap(flow.source_port, flow.destination_port);  // a reply
  return flow;
}

std::vector<uint32_t> shuffled_numbers(size_t count, std::mt19937& random) {
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), random);
  return numbers;
}

}  // namespace

unsigned host_bits_per_tunnel(size_t tunnels) {
  return AddressPlan::kRemoteHostBits - std::bit_width(tunnels - 1);
}

std::vector<std::vector<Flow>> make_flows(std::optional<size_t> flows, size_t tunnels,
                                          size_t groups) {
  std::mt19937 random(std::random_device{}());
  const std::vector<uint32_t> turns = shuffled_numbers(tunnels, random);
  const std::vector<uint32_t> ids = shuffled_numbers(flows.value_or(tunnels), random);
  const unsigned host_bits = host_bits_per_tunnel(tunnels);
  std::vector<Flow> all;
  for (size_t i = 0; i < round_up(ids.size(), tunnels); ++i) {
    const auto tunnel = static_cast<uint16_t>(turns[i % tunnels]);
    if (!flows) {
      all.push_back({tunnel, tunnel, 1024, 9, AddressPlan::kFirstLocalHost});
    } else {
      all.push_back(i < ids.size() ? random_flow(ids[i], tunnel, host_bits, random)
                                   : all[i - tunnels]);
    }
  }
  std::vector<std::vector<Flow>> by_group(groups);
  for (const Flow& flow : all) by_group[flow.tunnel % groups].push_back(flow);
  return by_group;
}

}  // namespace warpseal::bench
