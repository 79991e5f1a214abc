#pragma once

#include "config/config.h"
#include "config/first_uses.h"

namespace warpseal::config {

// Reads the `interface` of each tunnel that has one.
class InterfaceReader {
 public:
  // It has the ports.
  explicit InterfaceReader(const Config& config) : config_(config) {}

  TunnelInterface read(const Setting& setting, VrfId vrf);

 private:
  Prefix read_address(const Setting& setting, VrfId vrf) const;

  const Config& config_;
  FirstUses<std::string> names_;
  size_t count_ = 0;
};

}  // namespace warpseal::config
