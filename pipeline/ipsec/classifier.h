#pragma once

#include "common/time.h"
#include "pipeline/ipsec/policy_table.h"
#include "pipeline/ipsec/tunnel_table.h"
#include "pipeline/net/icmp.h"

namespace warpseal {

struct Decision {
  Action action = Action::kDiscard;
  uint32_t policy = PolicyTable::kNoPolicy;  // none: a tunnel's own subnets decided, or nothing
  const Tunnel* tunnel = nullptr;            // for kProtect

  bool is_listed() const { return policy < PolicyTable::kUndecided; }
  bool is_default() const { return policy == PolicyTable::kNoPolicy && tunnel == nullptr; }
};

// One thread's use of the security policy: the listed policies, then the subnets of the tunnels
// that none names, then discard (RFC 4301 sections 5.1 and 5.2).
class Classifier {
 public:
  Classifier(const PolicyTable& policies, const TunnelTable& tunnels, size_t lane = 0);

  // The old tables may then end.
  void use(const PolicyTable& policies, const TunnelTable& tunnels);

  Decision decide(const IpPacket& ip, Side from, Instant now);
  // For a packet that came through a tunnel. With kProtect, it was that tunnel's to bring.
  Decision decide_tunnelled(const IpPacket& ip, Side from, const Tunnel& tunnel, Instant now);

  // Calls test(flow) for the packet's flow and then, if it is an ICMP error, for the one that it is
  // about, until that returns something true.
  template <class Test>
  auto try_flows(const IpPacket& ip, Side from, Instant now, const Test& test) {
    const NextLayer next = ip.next_layer();
    auto result = test(flow_of(ip, next, from, now));
    if (result || !protocol::is_icmp(next.protocol)) return result;
    const auto offender = icmp::offender_in(ip);
    return offender ? test(Flow::of(*offender, offender->next_layer(), opposite(from))) : result;
  }

  // For a packet from the plain side that is to be protected: the first SA that sender_in(tunnel,
  // flow) gives, of the tunnels that match it. A policy's tunnel has no stand-in.
  template <class SenderIn>
  OutboundSa* first_up(const Decision& decision, const IpPacket& ip, Instant now,
                       const SenderIn& sender_in) {
    return try_flows(ip, Side::kPlain, now, [&](const Flow& flow) -> OutboundSa* {
      if (!decision.tunnel->spec.subnets_for(flow.local, flow.remote)) return nullptr;
      const Tunnel* tunnel = decision.tunnel;
      for (size_t tried = 0; tunnel != nullptr && tried < limits::kOverlappingTunnels; ++tried) {
        if (OutboundSa* sa = sender_in(*tunnel, flow)) return sa;
        tunnel = decision.is_listed() ? nullptr : tunnels_->match_after(*tunnel, flow);
      }
      return nullptr;
    });
  }

  // Once for each packet.
  void count(const Decision& decision, Side from, size_t bytes) {
    if (!decision.is_listed() && !decision.is_default()) return;
    PolicyTable::Count& count =
        policies_->count(std::min<size_t>(decision.policy, policies_->size()), lane_, from);
    count.packets.add();
    count.bytes.add(bytes);
  }

 private:
  struct Remembered {
    std::optional<Flow> flow;
    Decision decision;
  };
  struct Datagram {
    Flow flow;
    uint32_t id = 0;
    Instant forgotten_at;
  };

  Flow flow_of(const IpPacket& ip, const NextLayer& next, Side from, Instant now);
  Decision decide_error(const Decision& own, const IpPacket& offender, Side from);
  Decision decide(const Flow& flow);
  Decision look_up(const Flow& flow) const;

  const PolicyTable* policies_;
  const TunnelTable* tunnels_;
  size_t lane_;
  std::vector<Remembered> recent_flows_;
  std::vector<Datagram> first_fragments_;
};

}  // namespace warpseal
