#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

// Whether a `remote` is one, as opposed to an address or a mistake.
bool is_host_name(std::string_view text);

// A tunnel's `ike` group. The tunnel has its ends and subnets; `remote_name` may be empty.
IkeConfig read_ike(const Setting& setting, const TunnelConfig& tunnel, std::string remote_name);

}  // namespace warpseal::config
