#pragma once

#include <string_view>

namespace warpseal::config {

// Whether the text has what could be a key in hex or base64, however its digits are grouped.
bool may_hold_key(std::string_view text);

}  // namespace warpseal::config
