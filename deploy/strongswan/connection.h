// SPDX-License-Identifier: GPL-2.0-or-later
// A tunnel with an `ike` group, as charon's configuration. Only its last two members change.
#pragma once

#include <credentials/sets/mem_cred.h>
#include <daemon.h>
#include <jansson.h>
#include <stdatomic.h>

typedef struct {
  json_t* settings;  // as list_connections gives them
  const char* tunnel;
  char problem[256];  // if it is not empty, charon must not use the rest
  peer_cfg_t* peer;
  child_cfg_t* child;
  mem_cred_t* credentials;
  atomic_uint times_established;
  refcount_t references;
} connection_t;

connection_t* connection_create(json_t* settings);
// A new child configuration, with only the subnets that have a packet's two ends.
child_cfg_t* connection_child_for(const connection_t* connection, traffic_selector_t* source,
                                  traffic_selector_t* destination);
connection_t* connection_hold(connection_t* connection);
// It may be NULL.
void connection_release(connection_t* connection);
