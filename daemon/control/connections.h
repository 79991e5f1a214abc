#pragma once

#include "daemon/control/fields.h"
#include "daemon/gateway/gateway.h"

namespace warpseal::control {

// One page of the tunnels that have an `ike` group, as a key manager needs them: with their
// secrets.
Json list_connections(const Gateway& gateway, const Field& request);

}  // namespace warpseal::control
