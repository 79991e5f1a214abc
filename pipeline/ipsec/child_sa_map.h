#pragma once

#include <map>

#include "pipeline/ipsec/selector.h"
#include "pipeline/ipsec/tunnel_spec.h"

namespace warpseal {

// Which of a tunnel's SAs carries which flow. It never changes; the supervisor replaces it.
class ChildSaMap {
 public:
  ChildSaMap() = default;
  // `senders` are the outbound SAs, oldest first. Of those that could carry a flow, the newest
  // does; or if that has a resource, the newest of one of its group's resources.
  ChildSaMap(const TunnelSpec& tunnel, std::span<OutboundSa* const> senders,
             std::span<const GroupPolicy> policies);

  // The SA that can carry all that the tunnel does, if there is one.
  OutboundSa* whole() const { return whole_; }
  OutboundSa* sender_for(const Flow& flow) const;
  // Those that can get packets, newest first.
  std::span<OutboundSa* const> senders() const { return senders_; }

  bool admits(uint32_t group, const Flow& flow) const;

  // How much of a flow those answers depend on.
  const FlowMask& mask() const { return mask_; }

 private:
  struct Choice {
    GroupPolicy policy;
    OutboundSa* sender;  // null if its group has none
  };

  void add_sender(OutboundSa& newest, std::span<OutboundSa* const> all);
  OutboundSa* spread(OutboundSa* newest, const Flow& flow) const;
  bool covers_all(const TunnelSpec& tunnel, uint32_t group) const;

  OutboundSa* whole_ = nullptr;
  OutboundSa* for_the_rest_ = nullptr;
  std::vector<Choice> choices_;  // those with newer senders first
  std::vector<OutboundSa*> senders_;
  std::map<const OutboundSa*, std::vector<OutboundSa*>> by_resource_;  // for a group's newest
  FlowMask mask_;
};

}  // namespace warpseal
