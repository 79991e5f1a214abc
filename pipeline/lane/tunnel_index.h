#pragma once

#include <rte_acl.h>
#include <rte_hash.h>

#include <memory>
#include <span>
#include <vector>

#include "pipeline/esp/tunnel.h"
#include "pipeline/port/dpdk.h"

namespace warpseal {

// All tunnels, and the two ways to find one. The set never changes, so all lanes may search at
// once.
class TunnelIndex {
 public:
  static constexpr uint32_t kNone = UINT32_MAX;

  // At least one tunnel.
  explicit TunnelIndex(std::vector<TunnelSpec> specs);

  size_t size() const { return tunnels_.size(); }
  Tunnel& operator[](size_t index) const { return *tunnels_[index]; }

  // For each IPv4 header, the first tunnel whose selectors match it, or kNone.
  void match_outbound(std::span<const uint8_t*> headers, std::span<uint32_t> found) const {
    rte_acl_classify(selectors_.get(), headers.data(), found.data(), headers.size(), 1);
    // A rule's value is its tunnel's index plus one, since 0 stands for no match.
    for (size_t i = 0; i < headers.size(); ++i) --found[i];
  }

  // Whether the tunnel's own selectors are a quick and sure test: it has few, and no other tunnel
  // leads to any of its remote addresses.
  bool can_match_alone(uint32_t tunnel) const { return matches_alone_[tunnel]; }

  uint32_t find_inbound(Spi spi) const {
    const int32_t position = rte_hash_lookup(spis_.get(), &spi);
    return position < 0 ? kNone : tunnel_at_position_[position];
  }

 private:
  void index_selectors();
  void index_spis();
  void find_lone_tunnels();

  std::vector<std::unique_ptr<Tunnel>> tunnels_;
  DpdkPointer<rte_acl_ctx, rte_acl_free> selectors_;
  DpdkPointer<rte_hash, rte_hash_free> spis_;
  std::vector<bool> matches_alone_;
  std::vector<uint32_t> tunnel_at_position_;
};

}  // namespace warpseal
