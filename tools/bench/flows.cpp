#include "tools/bench/flows.h"

#include <bit>
#include <numeric>
#include <random>
#include <set>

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

// In place of a NIC's RSS hash, whose key nobody chooses to suit the lanes.
size_t queue_by_hash(uint64_t fields, size_t queues) {
  constexpr uint64_t kOddBits = 0x9e37'79b9'7f4a'7c15;
  const uint64_t once = (fields + 1) * kOddBits;
  return ((once ^ once >> 32) * kOddBits >> 32) * queues >> 32;
}

// One group's flows, by the queue on which they arrive.
std::vector<std::vector<Flow>> deal_to_queues(const GatewayOptions& options, bool is_esp,
                                              size_t group, const std::vector<Flow>& flows) {
  std::vector<size_t> queues;
  for (size_t step = 0; step < options.lanes; ++step) {
    const bool is_used = options.wrong_queue ? step == 1 || (step > 1 && !is_esp) : step == 0;
    if (options.spread) queues.push_back(step);
    if (!options.spread && is_used) queues.push_back((group + step) % options.lanes);
  }
  std::vector<std::vector<Flow>> by_queue(options.lanes);
  for (const Flow& flow : flows) {
    if (!is_esp && !options.flows) {
      for (const size_t queue : queues) by_queue[queue].push_back(flow);
      continue;
    }
    const uint64_t fields = is_esp ? flow.tunnel
                                   : uint64_t{flow.local_host} << 48 |
                                         uint64_t{flow.remote_host} << 32 |
                                         uint64_t{flow.source_port} << 16 | flow.destination_port;
    by_queue[queues[queue_by_hash(fields, queues.size())]].push_back(flow);
  }
  return by_queue;
}

}  // namespace

unsigned host_bits_per_tunnel(size_t tunnels) {
  return AddressPlan::kRemoteHostBits - std::bit_width(tunnels - 1);
}

std::vector<PacketStream> make_streams(const GatewayOptions& options, bool is_esp) {
  const auto by_group = make_flows(options.flows, options.tunnels, options.groups());
  std::vector<PacketStream> streams;
  for (size_t group = 0; group < by_group.size(); ++group) {
    auto by_queue = deal_to_queues(options, is_esp, group, by_group[group]);
    size_t in_group = 0;
    for (const std::vector<Flow>& flows : by_queue) in_group += flows.size();
    for (size_t queue = 0; queue < by_queue.size(); ++queue) {
      std::vector<Flow>& flows = by_queue[queue];
      if (flows.empty()) continue;
      std::set<uint16_t> tunnels;
      for (const Flow& flow : flows) tunnels.insert(flow.tunnel);
      const double share =
          static_cast<double>(flows.size()) / static_cast<double>(in_group * by_group.size());
      streams.push_back({group, queue, std::move(flows), tunnels.size(), share});
    }
  }
  return streams;
}

}  // namespace warpseal::bench
