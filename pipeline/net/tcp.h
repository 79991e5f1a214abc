// The maximum segment size that TCP's ends announce (RFC 9293 section 3.7.1).
#pragma once

#include "pipeline/net/ip.h"

namespace warpseal::tcp {

inline constexpr size_t kHeaderBytes = 20;
inline constexpr size_t kFlagsAt = 13;
inline constexpr uint8_t kSyn = 2;
inline constexpr uint8_t kAck = 16;

// If the packet is a SYN, lowers its MSS so that the segments fit `mtu`.
void clamp_mss(const IpPacket& ip, size_t mtu);

}  // namespace warpseal::tcp
