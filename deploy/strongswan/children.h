// SPDX-License-Identifier: GPL-2.0-or-later
// What the plugin remembers of each CHILD_SA, by its inbound SPI in network order. Any thread.
#pragma once

#include <jansson.h>
#include <networking/host.h>

void children_open(void);
void children_close(void);

// First when the SPI is allocated, without a tunnel, and again when its SA is added or moves.
void child_note(uint32_t spi, host_t* local, json_t* tunnel);
// A new reference to its tunnel's name, or NULL.
json_t* child_tunnel(uint32_t spi);
// Whether that is an inbound SA, or the SPI allocated for one.
bool child_is_inbound(uint32_t spi, host_t* destination);
void child_forget(uint32_t spi);

// Of a per-CPU child.
enum { NO_RESOURCE = -1 };
void child_set_resource(uint32_t spi, int resource);
int child_resource(uint32_t spi);

// A CHILD_SA and its successor have the same policies, and warpseald has each once.
status_t child_add_policy(uint32_t spi, json_t* policy);
status_t child_delete_policy(uint32_t spi, json_t* policy);

// When warpseald has lost all SAs; and when it is back, to have charon rekey those.
void children_mark_lost(void);
void children_rekey_lost(void);
