#pragma once

#include <optional>

#include "daemon/control/wire.h"

namespace warpseal::cli {

inline constexpr std::array kDirectionWords{"encrypt", "decrypt"};
inline constexpr std::array kPortLosses{"missed", "damaged", "unsent"};

// The status, with its rates, as text. With `max_lines`, it has the busiest tunnels that fit.
std::string as_page(const control::Json& status, std::optional<size_t> max_lines);

}  // namespace warpseal::cli
