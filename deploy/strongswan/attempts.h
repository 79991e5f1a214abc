// SPDX-License-Identifier: GPL-2.0-or-later
// Paces the negotiations that traffic asks for, tunnel by tunnel. Any thread.
#pragma once

#include <library.h>

void attempts_open(void);
void attempts_close(void);

// One job at a time, since each may wait for DNS.
bool attempts_begin_job(const char* tunnel);
void attempts_end_job(const char* tunnel);

bool attempts_is_due(const char* tunnel, const char* child);
// Says whether it is time to try that child, and if so doubles the wait for the next time.
bool attempts_take_turn(const char* tunnel, const char* child);
// When the tunnel has got an SA, and after a reload.
void attempts_reset(const char* tunnel);
