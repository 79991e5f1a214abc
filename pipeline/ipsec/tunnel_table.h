#pragma once

#include <bitset>
#include <memory>
#include <set>
#include <unordered_map>

#include "pipeline/ipsec/rule_table.h"
#include "pipeline/ipsec/tunnel.h"

namespace warpseal {

// The tunnels of one configuration, and the ways to find one. Only their keyings change, so all
// lanes may search at once.
class TunnelTable {
 public:
  // How many packets ahead to prefetch the SAs that were found.
  static constexpr size_t kAhead = 8;

  // At least one tunnel.
  explicit TunnelTable(std::vector<TunnelSpec> specs);

  size_t size() const { return tunnels_.size(); }
  const Tunnel& operator[](size_t index) const { return *tunnels_[index]; }
  // The tunnel by which this configuration judges the SA's packets, or null. Around a reload it is
  // not the SA's own, whose subnets must not meet another configuration's policies.
  const Tunnel* tunnel_of(const InboundSa& sa) const;

  // For the supervisor: first, before lanes have this.
  void introduce(size_t index, uint64_t identity, uint32_t inbound_lane);
  // A keying has to outlast the lanes' use of it.
  void set_child_sas(size_t index, const ChildSaMap& child_sas) {
    tunnels_[index]->current_child_sas.store(&child_sas, std::memory_order_release);
    whole_[index].store(child_sas.whole(), std::memory_order_release);
  }

  // The first tunnel that no policy names and whose subnets match, or null.
  const Tunnel* match(const Flow& flow) const { return numbered(selectors_.match(flow)); }
  // The one after that.
  const Tunnel* match_after(const Tunnel& earlier, const Flow& flow) const;
  // For up to limits::kMaxRxBurst IPv4 headers from the plain side: the SA that carries all of the
  // first tunnel that matches, or null. Returns the last header's tunnel.
  const Tunnel* match_outbound(std::span<const uint8_t*> headers,
                               std::span<OutboundSa*> found) const;

  // In the configuration's order, and without those that take any peer.
  std::span<const Tunnel* const> tunnels_to(const Address& remote) const;
  bool listens_on(uint16_t udp_port) const { return udp_ports_[udp_port]; }
  bool has_negotiated() const { return has_negotiated_; }

  // Whether the tunnel's own selectors are a quick and sure test: it has few, and no other tunnel
  // leads to any of its remote addresses.
  bool can_match_alone(const Tunnel& tunnel) const { return matches_alone_[tunnel.index]; }

 private:
  const Tunnel* numbered(uint32_t index) const {
    return index == RuleTable::kNoRule ? nullptr : tunnels_[index].get();
  }
  void index_selectors();
  void index_peers();
  void find_lone_tunnels();
  void index_stand_ins();

  std::vector<std::unique_ptr<Tunnel>> tunnels_;
  std::vector<std::atomic<OutboundSa*>> whole_;
  RuleTable selectors_;
  std::vector<const Tunnel*> by_peer_;
  std::bitset<UINT16_MAX + 1> udp_ports_;
  bool has_negotiated_ = false;
  std::unordered_map<uint64_t, const Tunnel*> by_identity_;
  // Of the tunnels that may stand in for one another: local, remote and the tunnel, sorted.
  std::vector<std::tuple<Prefix, Prefix, uint32_t>> by_subnets_;
  std::set<std::pair<uint8_t, uint8_t>> subnet_lengths_;
  std::vector<bool> matches_alone_;
};

}  // namespace warpseal
