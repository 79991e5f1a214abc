// SPDX-License-Identifier: GPL-2.0-or-later
// Tells warpseald why negotiations fail, for its status. Any thread.
#pragma once

#include <daemon.h>

void failures_open(void);
void failures_close(void);

// For what charon raises no alert about. docs/ikev2.md has the reasons.
void failures_report(const char* tunnel, const char* reason, const char* detail);
void failures_report_on(ike_sa_t* ike_sa, const char* reason, const char* detail);
// strongSwan 6.0 takes the loss of the first child for a failure to authenticate. It may be NULL.
void failures_note_explained(ike_sa_t* ike_sa);
