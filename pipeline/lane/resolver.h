#pragma once

#include "pipeline/ipsec/shared_state.h"
#include "pipeline/lane/flow_cache.h"
#include "pipeline/lane/snapshot.h"
#include "pipeline/lane/tracer.h"
#include "pipeline/stack/ip_output.h"

namespace warpseal {

// Answers for the packets that miss the flow cache, from the SPD, the SAD and the FIBs (RFC 4301
// sections 5.1 and 5.2). Only flows that go somewhere are cached, so a stranger cannot fill it.
class Resolver {
 public:
  Resolver(SharedState& shared, uint32_t lane, FlowCache& flows, IpOutput& output, Tracer& tracer)
      : sad_(shared.sad),
        lane_(lane),
        flows_(flows),
        output_(output),
        tracer_(tracer),
        acquires_(shared.events[lane]) {}

  void use(const Snapshot& snapshot) { snapshot_ = &snapshot; }
  // The flow cache's answer, or else its own, which lasts until the next call.
  const FlowEntry& look_up(Packet& packet, Instant now) {
    const FlowEntry* flow = flows_.find(packet);
    return flow != nullptr ? *flow : missed_ = resolve(packet, now);
  }

 private:
  FlowEntry resolve(const Packet& packet, Instant now);
  FlowEntry resolve_frame(const Packet& packet, Instant now);
  FlowEntry resolve_esp(const Packet& packet, Instant now);
  FlowEntry resolve_clear(const Packet& packet, FlowMask& mask, Instant now);
  FlowEntry resolve_from_host(const Packet& packet);
  FlowEntry resolve_decrypted(Packet packet, FlowMask& mask);
  FlowEntry route_decrypted(const Packet& packet, const Tunnel& from, uint16_t policy,
                            FlowMask& mask);
  FlowEntry follow_route(const Packet& packet, const Flows& flows, const RouteMatch& route,
                         FlowMask& mask, Instant now);
  OutboundSa* sender_in(const Tunnel& tunnel, const Flow& flow, FlowMask& mask, Instant now);
  FlowEntry protect(const Decision& decision, const Flows& flows, FlowMask& mask, Instant now);
  FlowEntry encrypt_with(OutboundSa& sa, uint16_t policy);
  FlowEntry forward(const Packet& packet, VrfId vrf, uint16_t policy);
  FlowEntry discard(const Packet& packet, const Decision& decision) const;
  bool is_for_interface(const Packet& packet, const Tunnel& tunnel) const;
  bool misuses_a_port_address(const Packet& packet) const;
  bool has_reverse_path(const Flow& flow, const Tunnel& tunnel, FlowMask& mask) const;
  uint16_t counter_of(const Decision& decision) const;
  void trace(const Packet& packet, const Decision& decision);
  void trace(const Packet& packet, const std::optional<RouteMatch>& route);

  const Sad& sad_;
  uint32_t lane_;
  FlowCache& flows_;
  IpOutput& output_;
  Tracer& tracer_;
  AcquireLimiter acquires_;
  const Snapshot* snapshot_ = nullptr;
  FlowEntry missed_;
  bool has_passed_over_ = false;  // a tunnel that is down, for this packet
};

}  // namespace warpseal
