#include "config/policies.h"

#include <utility>

#include "common/limits.h"
#include "config/first_uses.h"
#include "config/vrfs.h"
#include "pipeline/net/protocol.h"

namespace warpseal::config {
namespace {

bool is_within(const Prefix& subnet, std::span<const Prefix> wider) {
  return std::ranges::any_of(wider, [&](const Prefix& wide) { return wide.contains(subnet); });
}

uint8_t read_protocol(const Setting& setting, const Policy& policy) {
  using namespace protocol;
  constexpr std::array<std::string_view, 8> kNames{"tcp",    "udp", "sctp", "icmp",
                                                   "icmpv6", "gre", "esp",  "ah"};
  constexpr std::array kNumbers{kTcp, kUdp, kSctp, kIcmp, kIcmpv6, kGre, kEsp, kAh};
  uint8_t number = 0;
  try {
    number = setting.is_number() ? setting.number(0, UINT8_MAX) : kNumbers[setting.choice(kNames)];
  } catch (Finding& finding) {
    finding.remedy += " (or a number without quotes; leave it out for any)";
    throw;
  }
  const std::array version{number == kIcmp ? kAllIpv4 : kAllIpv6};
  if (is_icmp(number) && !(share_a_version(policy.local_subnets, version) &&
                           share_a_version(policy.remote_subnets, version))) {
    throw setting.finding("the policy has no subnets of that IP version",
                          "IPv4 has \"icmp\", and IPv6 \"icmpv6\"");
  }
  if (!is_extension(number)) return number;
  throw setting.finding(fmt::format("{} is an extension header, and those are skipped", number),
                        "name the protocol that follows it, or leave it out for any");
}

std::vector<PortRange> read_ranges(const Setting& setting, uint16_t most) {
  std::vector<PortRange> ranges;
  for (const Setting& entry : setting.entries(limits::kPolicyCombinations)) {
    for (const auto& [first, last] : entry.ranges(most, "numbers", "\"53,80-89\"")) {
      ranges.push_back({static_cast<uint16_t>(first), static_cast<uint16_t>(last)});
    }
    if (ranges.size() > limits::kPolicyCombinations) break;  // and the policy is refused
  }
  if (ranges.empty()) throw setting.finding("it is empty", "add a number, or leave it out for any");
  return ranges;
}

void read_ports_of(const Group& group, Policy& policy) {
  for (const auto& [name, ports] : {std::pair("local_ports", &policy.local_ports),
                                    std::pair("remote_ports", &policy.remote_ports)}) {
    const auto setting = group.find(name);
    if (!setting) continue;
    if (!protocol::has_ports(policy.protocol.value_or(0))) {
      throw setting->finding("only some protocols have ports", "set protocol = \"tcp\" or \"udp\"");
    }
    *ports = read_ranges(*setting, UINT16_MAX);
  }
}

void read_icmp(const Group& group, Policy& policy) {
  const auto codes = group.find("icmp_codes");
  if (!codes && !group.find("icmp_types")) return;
  const Setting types = group.require("icmp_types", "3");
  if (!protocol::is_icmp(policy.protocol.value_or(0))) {
    throw types.finding("only ICMP has types", "set protocol = \"icmp\" or \"icmpv6\"");
  }
  const std::vector<PortRange> kinds = read_ranges(types, UINT8_MAX);
  if (codes && (kinds.size() > 1 || kinds[0].first != kinds[0].last)) {
    throw codes->finding("each type has its own codes", "give one type");
  }
  policy.local_ports.clear();
  for (const PortRange type : kinds) {
    for (const PortRange code :
         codes ? read_ranges(*codes, UINT8_MAX) : std::vector<PortRange>{{0, UINT8_MAX}}) {
      policy.local_ports.push_back({static_cast<uint16_t>(type.first << 8 | code.first),
                                    static_cast<uint16_t>(type.last << 8 | code.last)});
    }
  }
}

// A policy wider than its tunnel would send what the peer refuses.
void read_subnets_of(const Group& group, std::string_view name, std::vector<Prefix>& subnets) {
  const auto setting = group.find(name);
  if (!setting) return;
  const std::vector<Prefix> allowed =
      std::exchange(subnets, setting->subnets(limits::kPolicyCombinations));
  for (const Prefix& subnet : subnets) {
    if (!is_within(subnet, allowed)) {
      throw setting->finding(
          fmt::format("{} is not within its tunnel's {}", to_string(subnet), name),
          "narrow it, or widen the tunnel's subnets at both ends");
    }
  }
}

class PolicyReader {
 public:
  // `tunnels` is null if they are not known.
  PolicyReader(const Config& config, const std::vector<TunnelConfig>* tunnels)
      : config_(config), tunnels_(tunnels) {
    for (size_t i = 0; tunnels != nullptr && i < tunnels->size(); ++i) {
      tunnel_named_[(*tunnels)[i].name] = i;
    }
  }

  Policy read(const Setting& setting) {
    const Group group(setting, {"name", "action", "tunnel", "direction", "notify", "local_subnets",
                                "remote_subnets", "protocol", "local_ports", "remote_ports",
                                "icmp_types", "icmp_codes", "vrf"});
    Policy policy;
    const Setting name = group.require("name", "\"web\"");
    policy.name = read_name(name, "policy", names_);
    if (policy.name == kDefaultPolicyName) {
      throw name.finding("that name is reserved for unmatched packets", "choose another");
    }
    read_action(group, policy);
    if (const auto vrf = read_vrf_of(group, config_)) {
      if (policy.action == Action::kProtect && tunnels_ != nullptr && vrf != policy.vrf) {
        throw group.require("vrf", "").finding("its tunnel is in another VRF", "remove it");
      }
      policy.vrf = *vrf;
    }
    read_subnets_of(group, "local_subnets", policy.local_subnets);
    read_subnets_of(group, "remote_subnets", policy.remote_subnets);
    if (!share_a_version(policy.local_subnets, policy.remote_subnets)) {
      throw setting.finding("its local and remote subnets are of different IP versions",
                            "give both sides a subnet of the same version");
    }
    if (const auto protocol = group.find("protocol"))
      policy.protocol = read_protocol(*protocol, policy);
    read_ports_of(group, policy);
    read_icmp(group, policy);
    if (policy.combinations() > limits::kPolicyCombinations - combinations_) {
      throw setting.finding(
          fmt::format("the policies have over {} combinations of subnets and port ranges",
                      limits::kPolicyCombinations),
          "merge subnets into shorter prefixes, and ports into ranges");
    }
    combinations_ += policy.combinations();
    return policy;
  }

 private:
  void read_action(const Group& group, Policy& policy) const {
    constexpr std::array<std::string_view, 3> kDirections{"both", "outbound", "inbound"};
    policy.action =
        static_cast<Action>(group.require("action", "\"protect\"").choice(kActionNames));
    const auto only_if = [&](bool applies, std::string_view name, std::string_view actions) {
      auto setting = group.find(name);
      if (!setting || applies) return setting;
      throw setting->finding(fmt::format("it is only for {}", actions), "remove it");
    };
    const bool protects = policy.action == Action::kProtect;
    if (const auto direction = only_if(!protects, "direction", "bypass and discard")) {
      const size_t choice = direction->choice(kDirections);
      policy.outbound = choice != 2;
      policy.inbound = choice != 1;
    }
    if (const auto notify = only_if(policy.action == Action::kDiscard, "notify", "discard")) {
      policy.notifies = notify->boolean();
    }
    only_if(protects, "tunnel", "protect");
    if (protects) read_tunnel(group.require("tunnel", "\"site-b\""), policy);
  }

  void read_tunnel(const Setting& setting, Policy& policy) const {
    const auto found = tunnel_named_.find(setting.text());
    if (tunnels_ == nullptr) return;
    if (found == tunnel_named_.end()) {
      throw setting.finding("there is no tunnel " + in_quotes(setting.text()),
                            "give a tunnel's name, such as " + in_quotes(tunnels_->front().name));
    }
    policy.tunnel = found->second;
    if ((*tunnels_)[policy.tunnel].interface) {
      throw setting.finding("that tunnel has an interface, so routes choose it",
                            "add a route instead of this policy");
    }
    policy.vrf = (*tunnels_)[policy.tunnel].vrf;
    policy.local_subnets = (*tunnels_)[policy.tunnel].local_subnets;
    policy.remote_subnets = (*tunnels_)[policy.tunnel].remote_subnets;
  }

  const Config& config_;
  const std::vector<TunnelConfig>* tunnels_;
  std::map<std::string, uint32_t> tunnel_named_;
  FirstUses<std::string> names_;
  size_t combinations_ = 0;
};

// A wide bypass or discard is often meant for "all the rest", but the first match decides, and the
// tunnels that no policy names come last.
void warn_of_hidden_tunnels(std::span<const Setting> entries, const Config& config) {
  struct Protected {
    size_t place;
    const std::vector<Prefix>* local_subnets;
    size_t tunnel;
  };
  std::multimap<Prefix, Protected> by_remote;
  const auto add = [&](size_t place, const auto& subnets, size_t tunnel) {
    for (const Prefix& remote : subnets.remote_subnets) {
      by_remote.emplace(remote, Protected{place, &subnets.local_subnets, tunnel});
    }
  };
  for (size_t i = 0; i < entries.size(); ++i) {
    const Policy& policy = config.policies[i];
    if (policy.action == Action::kProtect) add(i, policy, policy.tunnel);
  }
  const std::vector<bool> is_named = config.tunnels_named_by_policies();
  for (size_t i = 0; i < is_named.size(); ++i) {
    if (!is_named[i]) add(entries.size(), config.tunnels[i], i);
  }

  const auto hidden_by = [&](size_t place) -> const TunnelConfig* {
    const Policy& policy = config.policies[place];
    const auto is_covered = [&](const Prefix& subnet) {
      return is_within(subnet, policy.local_subnets);
    };
    for (const Prefix& remote : policy.remote_subnets) {
      for (auto at = by_remote.lower_bound(remote);
           at != by_remote.end() && remote.contains(at->first); ++at) {
        const auto& [later, local_subnets, tunnel] = at->second;
        if (later > place && config.tunnels[tunnel].vrf == policy.vrf &&
            std::ranges::any_of(*local_subnets, is_covered))
          return &config.tunnels[tunnel];
      }
    }
    return nullptr;
  };
  for (size_t i = 0; i < entries.size(); ++i) {
    const Policy& policy = config.policies[i];
    const TunnelConfig* tunnel =
        policy.action == Action::kProtect || policy.protocol ? nullptr : hidden_by(i);
    if (tunnel == nullptr) continue;
    if (tunnel->interface) {
      entries[i].findings().warn(entries[i].finding(
          fmt::format("traffic for the tunnel {} matches it, and {}", in_quotes(tunnel->name),
                      policy.action == Action::kBypass
                          ? "goes in the clear while its route is withdrawn"
                          : "is dropped"),
          "narrow the policy's subnets"));
      continue;
    }
    entries[i].findings().warn(entries[i].finding(
        fmt::format("traffic for the tunnel {} matches it first, and {}", in_quotes(tunnel->name),
                    policy.action == Action::kBypass ? "goes in the clear" : "is dropped"),
        "put a protect policy for that tunnel before it"));
  }
}

}  // namespace

void read_policies(const Setting& setting, bool tunnels_are_sound, Config& config) {
  const std::vector<Setting> entries = setting.entries(limits::kPolicies);
  if (!entries.empty() && config.is_layer2()) {
    throw setting.finding("a layer-2 tunnel carries every frame", "remove the policies");
  }
  PolicyReader reader(config, tunnels_are_sound ? &config.tunnels : nullptr);
  for (const Setting& entry : entries) {
    setting.findings().attempt([&] { config.policies.push_back(reader.read(entry)); });
  }
  if (tunnels_are_sound && config.policies.size() == entries.size()) {
    warn_of_hidden_tunnels(entries, config);
  }
}

}  // namespace warpseal::config
