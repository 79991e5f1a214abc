// SPDX-License-Identifier: GPL-2.0-or-later
// charon's values as warpseald's JSON, and back. Each returns a new reference or object.
#pragma once

#include <jansson.h>
#include <kernel/kernel_ipsec.h>

json_t* address_as_json(host_t* host);
json_t* selector_as_json(traffic_selector_t* selector);
json_t* selectors_as_json(linked_list_t* selectors);
json_t* key_as_json(chunk_t key);
json_t* limit_as_json(const lifetime_cfg_t* lifetime, bool hard);
// An object with local, remote and udp.
json_t* ends_as_json(host_t* local, host_t* remote, bool in_udp);

// NULL if the member is not an address.
host_t* host_in(json_t* object, const char* name, uint16_t port);
json_int_t number_in(json_t* object, const char* name);
bool flag_in(json_t* object, const char* name);
// NULL if it is no text. The object keeps it.
const char* text_in(json_t* object, const char* name);
chunk_t key_from_json(json_t* digits);

// With control characters spelled out as in warpseald's log, so that it cannot forge a line.
char* printable(const char* text);
