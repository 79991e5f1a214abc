// SPDX-License-Identifier: GPL-2.0-or-later
// The connections that warpseald's file defines. charon sees them beside those of swanctl.conf.
#pragma once

#include "connection.h"

void connections_open(void);
void connections_close(void);

// On one thread: asks warpseald for them. It ends the IKE SAs of those that have changed or gone.
void connections_update(void);

// Any thread. These return a reference, or NULL. The IKE SA may be NULL.
connection_t* connection_named(const char* tunnel);
connection_t* connection_of(ike_sa_t* ike_sa);
bool connections_have(peer_cfg_t* peer);
