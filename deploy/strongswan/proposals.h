// SPDX-License-Identifier: GPL-2.0-or-later
// The proposals of a tunnel with an `ike` group: its own, or those that docs/ikev2.md lists.
#pragma once

#include <daemon.h>
#include <jansson.h>

// Each returns a new array of texts.
json_t* proposals_for_ike(json_t* settings);
json_t* proposals_for_esp(json_t* settings);

// Appends its key exchanges to the text, joined by "+", and says whether one is ML-KEM.
bool describe_key_exchanges(proposal_t* proposal, char* text, size_t size);
