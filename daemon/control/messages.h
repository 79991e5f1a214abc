// The values of pipeline/keys/negotiation.h to and from their JSON.
#pragma once

#include "daemon/control/fields.h"
#include "pipeline/control/negotiation.h"

namespace warpseal::control {

SaId read_sa_id(const Field& request);
OuterEnds read_ends(const Field& holder);
SaRequest read_sa(const Field& request);
FailureReport read_failure(const Field& request, Instant now);
GroupPolicy read_policy(const Field& request);
TunnelQuery read_tunnel_query(const Field& request);
Duration read_seconds(const Field& field);

Json as_json(const SaReport& sa);
Json as_json(const GroupPolicy& policy);
Json as_json(const Event& event);

}  // namespace warpseal::control
