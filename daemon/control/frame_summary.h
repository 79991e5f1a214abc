#pragma once

#include "daemon/control/wire.h"
#include "pipeline/ipsec/tunnel_table.h"

namespace warpseal::control {

// What the headers at the start of a frame say, and nothing of its payload. With `tunnels`, UDP on
// their ports is taken for ESP.
Json summarize_frame(Bytes start, size_t length, const TunnelTable* tunnels);
// For a frame whose Ethernet header is yet to be written. Null if there is no IP header.
Json summarize_ip_in(Bytes start);

}  // namespace warpseal::control
