// How a tunnel's packets are encapsulated. docs/configuration.md describes each setting.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "pipeline/net/protocol.h"

namespace warpseal {

enum class DontFragment : uint8_t { kCopy, kSet, kClear };  // RFC 4301 section 8.1

struct Encapsulation {
  static constexpr uint16_t kNatPort = protocol::kNatPort;

  bool is_layer2 = false;
  bool in_udp = false;
  uint16_t local_port = kNatPort;
  uint16_t remote_port = kNatPort;
  std::chrono::seconds keepalive{20};  // zero: none
  std::optional<uint16_t> path_mtu{};  // none: the cipher port's MTU
  bool clamps_mss = true;
  DontFragment dont_fragment = DontFragment::kCopy;
  std::optional<uint8_t> dscp{};  // none: the inner packet's
  bool copies_ecn = true;
  bool fragments_before = false;  // encryption, where an inner packet allows it

  bool operator==(const Encapsulation&) const = default;
};

}  // namespace warpseal
