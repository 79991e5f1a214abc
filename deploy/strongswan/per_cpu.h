// SPDX-License-Identifier: GPL-2.0-or-later
// Per-CPU SAs (RFC 9611), which strongSwan has from 6.0.2 on.
#pragma once

#include <daemon.h>

void per_cpu_open(void);
void per_cpu_close(void);

// The `resource` for the SAs of a child that is being installed, or NO_RESOURCE.
int per_cpu_resource(ike_sa_t* ike_sa, child_sa_t* child);
