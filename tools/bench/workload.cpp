#include "tools/bench/workload.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "common/dpdk.h"
#include "pipeline/ipsec/framing.h"
#include "pipeline/ipsec/random.h"
#include "pipeline/net/etherip.h"
#include "pipeline/net/udp.h"

namespace warpseal::bench {
namespace {

// Inner addresses come from the benchmarking range of RFC 2544: one remote host for each tunnel.
constexpr Prefix kPlainAddress{Ipv4{0xc6120001}, 24};  // 198.18.0.1
constexpr Ipv4 kLocalHost{0xc6120002};
constexpr uint32_t kRemoteHosts = 0xc6130000;           // 198.19.0.0
constexpr Prefix kCipherAddress{Ipv4{0xc0000201}, 24};  // 192.0.2.1
constexpr Ipv4 kPeer{0xc0000202};
constexpr size_t kNoiseOffsets = 4096;

SaConfig random_sa(uint32_t spi, const Suite& suite) {
  SaConfig sa{spi, SecretBytes(suite.key_bytes()), SecretBytes(suite.auth_key_bytes())};
  fill_randomly(sa.auth_key);
  fill_randomly(sa.key);
  return sa;
}

void configure_port(PortConfig& port, Prefix address, Ipv4 neighbour, size_t longest_packet) {
  port.links = {{{}, {address}}};
  port.routes = {{address.network(), std::nullopt}};
  port.neighbours = {{neighbour, {2, 0, 0, 0, 0, static_cast<uint8_t>(neighbour.bits)}}};
  port.mtu = std::max<size_t>(port.mtu, longest_packet);
}

size_t around_inner(const GatewayOptions& options) {
  return options.layer2 ? etherip::kHeaderBytes + ethernet::kHeaderBytes : 0;
}

size_t longest_outer(const GatewayOptions& options) {
  return esp::Framing(*options.suite)
      .outer_length(std::ranges::max(options.sizes) + around_inner(options));
}

size_t fragments_for(size_t outer_bytes, size_t mtu) {
  const size_t step = (mtu - Ipv4Header::kBytes) / 8 * 8;
  return outer_bytes <= mtu ? 1 : round_up(outer_bytes - Ipv4Header::kBytes, step) / step;
}

// Each for a subnet and ports of its own, as in a firewall.
std::vector<Policy> make_policies(size_t count) {
  std::vector<Policy> policies(count);
  for (uint32_t i = 0; i < count; ++i) {
    const auto port = static_cast<uint16_t>(2048 + i);  // above the flows'
    policies[i].name = std::to_string(i);
    policies[i].remote_subnets = {{Ipv4{kRemoteHosts + 4 * i}, 30}};
    policies[i].protocol = protocol::kUdp;
    policies[i].remote_ports = {{port, static_cast<uint16_t>(port + 9)}};
  }
  return policies;
}

int register_stamp() {
  const rte_mbuf_dynfield field{"warpseal_bench_stamp", sizeof(Stamp), alignof(Stamp), 0};
  const int offset = rte_mbuf_dynfield_register(&field);
  if (offset < 0) check_dpdk(-rte_errno, "no room for a stamp in the mbuf");
  return offset;
}

}  // namespace

Config Workload::make_config(const GatewayOptions& options) {
  Config config;
  config.engine = options.engine;
  config.key_workers = options.key_workers;
  config.cipher_workers = options.cipher_workers;
  config.scheduler = options.scheduler;
  config.policies = make_policies(options.policies);
  configure_port(config.plain, kPlainAddress, kLocalHost, std::ranges::max(options.sizes));
  configure_port(config.cipher, kCipherAddress, kPeer, longest_outer(options));
  config.cipher.mtu = options.mtu.value_or(config.cipher.mtu);
  for (uint32_t i = 0; i < options.tunnels; ++i) {
    TunnelConfig& tunnel = config.tunnels.emplace_back();
    tunnel.name = std::to_string(i);
    tunnel.local = kCipherAddress.address;
    tunnel.remote = kPeer;
    tunnel.local_subnets = {kPlainAddress.network()};
    tunnel.remote_subnets = {{Ipv4{kRemoteHosts + i}, 32}};
    tunnel.encapsulation.is_layer2 = options.layer2;
    tunnel.suite = options.suite;
    tunnel.epoch_bytes = options.epoch_bytes;
    tunnel.outbound = random_sa(0x100000 + i, *options.suite);
    tunnel.inbound = {random_sa(0x200000 + i, *options.suite)};
  }
  return config;
}

Workload::Workload(const GatewayOptions& options, const Config& config, const CorePlan& plan)
    : config_(config),
      encrypt_(options.encrypt),
      sizes_(options.sizes),
      mean_size_(std::accumulate(sizes_.begin(), sizes_.end(), size_t{0}) / sizes_.size()),
      around_inner_(around_inner(options)),
      dont_fragment_(!options.mtu),
      fragments_(fragments_for(longest_outer(options), config.cipher.mtu)),
      flows_(plan.flows),
      tunnels_by_group_(plan.groups),
      noise_(kNoiseOffsets + config.plain.mtu),
      packets_per_epoch_(std::min<uint64_t>(uint64_t{1} << kEpochIndexBits,
                                            1 + (options.epoch_bytes - 1) / mean_size_)),
      stamp_offset_(register_stamp()) {
  for (uint32_t i = 0; i < options.tunnels; ++i) tunnels_by_group_[i % options.lanes].push_back(i);
  std::mt19937 shuffler(std::random_device{}());
  for (auto& tunnels : tunnels_by_group_) std::shuffle(tunnels.begin(), tunnels.end(), shuffler);
  fill_randomly(noise_);
}

Workload::Stamper Workload::stamper(uint16_t flow, uint64_t number) const {
  const std::vector<uint32_t>& tunnels = tunnels_by_group_[flows_[flow].group];
  // Flows of one group start at different places, or they would name the same tunnels together.
  const size_t start = flow * tunnels.size() / flows_.size() * 7;
  return {flow, number, tunnels, sizes_, (start + number) % tunnels.size(), number % sizes_.size()};
}

void Workload::write_inner(Bytes to, const Stamp& stamp) const {
  const Ipv4 remote_host{kRemoteHosts + stamp.tunnel};
  Ipv4Header{.source = encrypt_ ? kLocalHost : remote_host,
             .destination = encrypt_ ? remote_host : kLocalHost,
             .protocol = protocol::kUdp,
             .total_length = static_cast<uint16_t>(to.size()),
             .id = static_cast<uint16_t>(stamp.number),
             .dont_fragment = dont_fragment_}
      .write(to.data());
  const Bytes datagram = to.subspan(Ipv4Header::kBytes);
  store_be16(datagram.data(), static_cast<uint16_t>(1024 + stamp.flow));
  store_be16(&datagram[2], 9);
  store_be16(&datagram[4], static_cast<uint16_t>(datagram.size()));
  store_be16(&datagram[6], 0);
  std::memcpy(datagram.data() + udp::kHeaderBytes, &noise_[stamp.number * 61 % kNoiseOffsets],
              datagram.size() - udp::kHeaderBytes);
}

void Workload::write_payload(Bytes to, const Stamp& stamp) const {
  if (is_layer2()) {
    const Bytes frame = to.subspan(etherip::kHeaderBytes);
    ethernet::write_header(frame, kFarHostMac, kSourceMac, ethernet::kTypeIpv4);
    etherip::wrap(frame);
  }
  write_inner(to.subspan(around_inner_), stamp);
}

void Workload::write_outer_header(Bytes outer, uint64_t sequence) {
  Ipv4Header{.source = kPeer,
             .destination = kCipherAddress.address.ipv4(),
             .protocol = protocol::kEsp,
             .total_length = static_cast<uint16_t>(outer.size()),
             .id = static_cast<uint16_t>(sequence)}
      .write(outer.data());
}

ReferenceEsp Workload::make_reference(uint32_t tunnel) const {
  const TunnelConfig& config = config_.tunnels[tunnel];
  const SaConfig& sa = encrypt_ ? config.outbound : config.inbound[0];
  return {config.suite->name, sa.key, sa.auth_key, sa.spi, config.esn};
}

}  // namespace warpseal::bench
