#pragma once

#include "daemon/control/wire.h"
#include "daemon/gateway/gateway.h"

namespace warpseal::control {

// The gateway's counters, with one page of its tunnels.
Json status_of(Gateway& gateway, size_t first_tunnel);

}  // namespace warpseal::control
