#pragma once

#include "config/config.h"
#include "tools/testbed/reference_esp.h"

namespace warpseal::bench::rfc2544 {

// One IPv4 packet as the tunnel's peer would send it, under any sequence number. One thread uses
// each.
//
// With GCM it encrypts only once, which is fast enough for a GPU's rates: the ICV is linear in the
// sequence number's bits. All its packets then have one IV, which gives the key away. That suits
// only a benchmark's tunnel.
class EspSealer {
 public:
  // The tunnel has static keys, IPv4 outside, and a suite without epochs.
  EspSealer(const TunnelConfig& tunnel, ConstBytes inner);

  // Of the outer IP packet.
  size_t size() const { return outer_.size(); }
  void write(uint8_t* to, uint64_t sequence);

 private:
  using Icv = std::array<uint64_t, 2>;

  ReferenceEsp reference_;
  std::vector<uint8_t> outer_;  // sealed if `icv_changes_` has entries
  size_t esp_at_;
  std::vector<Icv> icv_changes_;  // for each bit of the sequence number
  uint64_t sequence_ = 0;
  Icv icv_{};  // for that number
};

}  // namespace warpseal::bench::rfc2544
