#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "common/address.h"

namespace warpseal {

// What makes a tunnel route-based: it is a point-to-point interface, which Linux has too.
struct TunnelInterface {
  std::string name;
  std::vector<Prefix> addresses = {};
  bool checks_reverse_path = false;

  bool operator==(const TunnelInterface&) const = default;
};

}  // namespace warpseal
