#pragma once

#include "daemon/control/fields.h"
#include "daemon/gateway/gateway.h"

namespace warpseal::control {

// Carries out a request that needs nothing of its connection, and returns the answer's fields.
// Throws Refusal.
Json operate(Gateway& gateway, const std::string& operation, const Field& request, Owner owner);

PortId read_port(const Gateway& gateway, const Field& name);

}  // namespace warpseal::control
