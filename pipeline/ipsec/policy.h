// An entry of the security policy database (RFC 4301 section 4.4.1).
#pragma once

#include <vector>

#include "common/address.h"
#include "common/vrf.h"

namespace warpseal {

enum class Action : uint8_t { kProtect, kBypass, kDiscard };
inline constexpr std::array<std::string_view, 3> kActionNames{"protect", "bypass", "discard"};
// Under which the packets that match nothing are counted.
inline constexpr std::string_view kDefaultPolicyName = "default";

struct PortRange {
  uint16_t first = 0;
  uint16_t last = UINT16_MAX;

  bool operator==(const PortRange&) const = default;
};

// "Local" is the plain side's end of a packet, whichever way it goes.
struct Policy {
  std::string name;
  Action action = Action::kDiscard;
  uint32_t tunnel = 0;  // its index, for kProtect
  VrfId vrf = VrfId::kMain;
  bool outbound = true;
  bool inbound = true;
  bool notifies = false;
  std::vector<Prefix> local_subnets{kAllIpv4, kAllIpv6};
  std::vector<Prefix> remote_subnets{kAllIpv4, kAllIpv6};
  std::optional<uint8_t> protocol;
  // For ICMP, `local_ports` holds the type in the high byte and the code in the low one.
  std::vector<PortRange> local_ports{PortRange{}};
  std::vector<PortRange> remote_ports{PortRange{}};

  bool looks_at_ports() const {
    return local_ports.front() != PortRange{} || remote_ports.front() != PortRange{};
  }
  size_t combinations() const {
    const auto capped = [](size_t count) { return std::min<size_t>(count, INT32_MAX); };
    return capped(local_subnets.size() * remote_subnets.size()) *
           capped(local_ports.size() * remote_ports.size());
  }
};

}  // namespace warpseal
