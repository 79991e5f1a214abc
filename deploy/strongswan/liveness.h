// SPDX-License-Identifier: GPL-2.0-or-later
// Gives up on a silent peer in seconds. charon has only one timing for all connections, by default
// 165 s, so this repeats the requests of warpseald's connections early, which uses up their tries.
#pragma once

void liveness_open(void);
void liveness_close(void);
