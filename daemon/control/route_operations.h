#pragma once

#include "daemon/control/fields.h"
#include "daemon/gateway/gateway.h"

namespace warpseal::control {

// The requests that show routes, or change those that lead to no port. Nothing for any other
// request. Throws Refusal.
std::optional<Json> operate_on_routes(Gateway& gateway, const std::string& operation,
                                      const Field& request);

}  // namespace warpseal::control
