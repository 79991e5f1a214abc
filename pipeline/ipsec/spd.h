#pragma once

#include <map>
#include <set>

#include "pipeline/ipsec/rule_table.h"
#include "pipeline/ipsec/tunnel_table.h"

namespace warpseal {

struct Decision {
  static constexpr uint32_t kNoPolicy = RuleTable::kNoRule;
  // The answer depends on what a fragment does not show.
  static constexpr uint32_t kUndecided = kNoPolicy - 1;

  Action action = Action::kDiscard;
  uint32_t policy = kNoPolicy;     // none: a tunnel's own subnets decided, or nothing
  const Tunnel* tunnel = nullptr;  // for kProtect

  bool is_listed() const { return policy < kUndecided; }
  bool is_default() const { return policy == kNoPolicy && tunnel == nullptr; }
};

// The security policy database (RFC 4301 sections 4.4.1 and 5): the listed policies, then the
// subnets of the policy-based tunnels that none names, then the default, which leaves a packet to
// the routes into tunnels. Each VRF has its own. All lanes may search at once.
class Spd {
 public:
  struct Count {
    void add(size_t packet_bytes) {
      packets.add();
      bytes.add(packet_bytes);
    }

    Counter packets;
    Counter bytes;
  };

  // The tunnels outlive it.
  Spd(std::vector<Policy> policies, const TunnelTable& tunnels, size_t lanes);

  const std::vector<Policy>& policies() const { return policies_; }
  // How much of a flow its answers depend on.
  const FlowMask& mask() const { return mask_; }

  Decision look_up(const Flows& flows) const;
  // For a packet that came through a tunnel. With kProtect, it was that tunnel's to bring.
  Decision look_up_decrypted(const Flows& flows, const Tunnel& tunnel) const;

  // For an outbound packet that is to be protected: the first SA that sa_in(tunnel, flow) gives,
  // of the tunnels that match it. A policy's tunnel has no backup.
  template <class SaIn>
  OutboundSa* select_sa(const Decision& decision, const Flows& flows, const SaIn& sa_in) const {
    for (const std::optional<Flow>& flow : {std::optional(flows.own), flows.quoted}) {
      const Tunnel* tunnel =
          flow && decision.tunnel->spec.covers(*flow) ? decision.tunnel : nullptr;
      for (size_t tried = 0; tunnel != nullptr && tried < limits::kOverlappingTunnels; ++tried) {
        if (OutboundSa* sa = sa_in(*tunnel, *flow)) return sa;
        tunnel = decision.is_listed() ? nullptr : next_match(*tunnel, *flow);
      }
    }
    return nullptr;
  }

  // The default's follow the last policy's. Only that lane writes it.
  Count& count(size_t policy, size_t lane, Direction direction) const {
    return counts_[policy][static_cast<ptrdiff_t>(lane)][direction];
  }
  // Before lanes have it: policies go on counting where those of the same name and action were.
  void continue_counts_of(const Spd& earlier);

 private:
  struct alignas(64) LaneCounts : ByDirection<Count> {};

  struct Tables {
    RuleTable without_ports;
    RuleTable with_ports;
    RuleTable tunnel_subnets;
    bool looks_at_ports = false;
    bool has_transport = false;
  };
  using Rules = std::vector<RuleTable::Rule>;

  // The cipher side meets the main VRF's policies.
  const Tables& tables_for(const Flow& flow) const {
    return tables_[index_of(flow.vrf == VrfId::kCipher ? VrfId::kMain : flow.vrf)];
  }
  std::map<VrfId, Rules> policy_rules(bool with_ports);
  std::map<VrfId, Rules> tunnel_rules();
  uint32_t match_policy(const Flow& flow) const;
  Decision look_up(const Flow& flow) const;
  const Tunnel* next_match(const Tunnel& earlier, const Flow& flow) const;

  std::vector<Policy> policies_;
  const TunnelTable& tunnels_;
  FlowMask mask_;
  std::vector<Tables> tables_{index_of(VrfId::kFirstTenant) + limits::kVrfs};
  // Where tunnels can be down, to find the next one: VRF, local, remote and the tunnel, sorted.
  std::vector<std::tuple<VrfId, Prefix, Prefix, uint32_t>> by_subnets_;
  std::set<std::pair<uint8_t, uint8_t>> subnet_lengths_;
  std::vector<std::shared_ptr<LaneCounts[]>> counts_;
};

}  // namespace warpseal
