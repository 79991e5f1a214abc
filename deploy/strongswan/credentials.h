// SPDX-License-Identifier: GPL-2.0-or-later
// Shows charon a connection's keys and CAs only while it works on that connection's IKE SA. So one
// tunnel's key or CA cannot authenticate another's peer, nor a peer of swanctl.conf.
// Nor can a key of swanctl.conf authenticate a connection's peer.
#pragma once

#include <collections/hashtable.h>

void credentials_open(void);
void credentials_close(void);

// For the certificate requests of a responder, which does not know the connection yet. The table's
// values are connections.
void credentials_list_authorities(hashtable_t* connections);
