// A tunnel as the configuration gives it, without its keys.
#pragma once

#include <string>
#include <vector>

#include "pipeline/ipsec/flow.h"
#include "pipeline/ipsec/sa.h"
#include "pipeline/ipsec/tunnel_interface.h"

namespace warpseal {

struct TunnelSpec {
  std::string name;
  bool is_negotiated;  // its SAs come through the control socket
  Address local;
  std::optional<Address> remote;  // none: any
  std::vector<Prefix> local_subnets;
  std::vector<Prefix> remote_subnets;
  bool is_named_by_policy;  // and so carries only what the policies give it
  Encapsulation encapsulation;
  uint16_t mtu;
  const Suite* suite;  // null: any that may be negotiated
  bool allows_research;
  bool esn;
  uint32_t replay_window;
  uint64_t epoch_bytes;
  uint32_t epoch_slots;  // for an SA whose suite has epochs
  VrfId vrf = VrfId::kMain;
  std::optional<TunnelInterface> interface = {};  // then routes choose it, and not its subnets
  uint32_t if_id = 0;
  bool has_connection = false;  // the key manager takes it from the gateway
  bool is_kept_up = false;      // it is asked for while it is down, also without traffic

  // Of a static tunnel.
  TunnelHeader header() const { return {local, *remote, encapsulation, mtu}; }

  SaSpec sa_spec(Spi spi, const Suite& its_suite, bool its_esn) const {
    if (!its_suite.has_epochs()) return {spi, &its_suite, its_esn, replay_window};
    return {spi, &its_suite, its_esn, replay_window, epoch_bytes, epoch_slots};
  }

  bool accepts_peer(const Address& peer) const {
    return remote ? peer == *remote : peer.is_ipv6 == local.is_ipv6 && peer.is_unicast();
  }

  bool covers(const Flow& flow) const {
    const auto has = [](const std::vector<Prefix>& subnets, const Address& address) {
      return std::ranges::any_of(subnets, [&](const Prefix& net) { return net.contains(address); });
    };
    return has(local_subnets, flow.local) && has(remote_subnets, flow.remote);
  }
  bool covers(const Flows& flows) const {
    return covers(flows.own) || (flows.quoted && covers(*flows.quoted));
  }
};

}  // namespace warpseal
