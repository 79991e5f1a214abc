#include "config/hidden_tunnels.h"

#include <set>

namespace warpseal::config {
namespace {

// A search tries each prefix length in use, so its cost does not grow with the subnets.
template <class Value>
class PrefixMap {
 public:
  // It keeps the value that the subnet already has.
  Value& add(const Prefix& subnet, Value value) {
    lengths_.insert(subnet.length);
    return values_.try_emplace(subnet, std::move(value)).first->second;
  }

  template <class Visit>
  void for_each_covering(const Prefix& subnet, const Visit& visit) const {
    for (const uint8_t length : lengths_) {
      if (length > subnet.length) break;
      const auto found = values_.find(Prefix{subnet.address, length}.network());
      if (found != values_.end()) visit(found->second);
    }
  }

 private:
  std::map<Prefix, Value> values_;
  std::set<uint8_t> lengths_;
};

using TunnelsBySubnets = PrefixMap<PrefixMap<size_t>>;  // the remote one, then the local one

void warn_if_covered(const Setting& entry, const TunnelConfig& tunnel,
                     const TunnelsBySubnets& earlier, const Config& config) {
  for (const Prefix& remote : tunnel.remote_subnets) {
    for (const Prefix& local : tunnel.local_subnets) {
      if (local.address.is_ipv6 != remote.address.is_ipv6) continue;
      size_t first = SIZE_MAX;
      earlier.for_each_covering(remote, [&](const PrefixMap<size_t>& locals) {
        locals.for_each_covering(local, [&](size_t other) { first = std::min(first, other); });
      });
      if (first == SIZE_MAX) continue;
      return entry.findings().warn(entry.finding(
          fmt::format(
              "traffic from {} to {} never uses it, because the earlier tunnel {} matches first",
              to_string(local), to_string(remote), in_quotes(config.tunnels[first].name)),
          "put this tunnel before that one, or narrow that one's subnets"));
    }
  }
}

}  // namespace

void warn_of_covered_tunnels(const Setting& tunnels, const Config& config) {
  const std::vector<Setting> entries = tunnels.entries(limits::kTunnels);
  const std::vector<bool> is_named = config.tunnels_named_by_policies();
  std::map<VrfId, TunnelsBySubnets> by_vrf;
  for (size_t i = 0; i < config.tunnels.size(); ++i) {
    const TunnelConfig& tunnel = config.tunnels[i];
    if (is_named[i] || tunnel.interface) continue;
    TunnelsBySubnets& earlier = by_vrf[tunnel.vrf];
    warn_if_covered(entries[i], tunnel, earlier, config);
    if (tunnel.is_negotiated) continue;
    for (const Prefix& remote : tunnel.remote_subnets) {
      PrefixMap<size_t>& locals = earlier.add(remote, {});
      for (const Prefix& local : tunnel.local_subnets) locals.add(local, i);
    }
  }
}

}  // namespace warpseal::config
