#pragma once

#include "common/limits.h"

namespace warpseal::limits {

inline constexpr size_t kLogQueueLines = 4096;  // waiting to be written

// The HTTP server. Past a limit, the oldest connection is closed.
inline constexpr size_t kHttpClients = 64;
inline constexpr size_t kHttpScrapes = 8;  // whose answers have not been read
inline constexpr std::chrono::seconds kHttpIdleTime{30};

// Files that hang.
inline constexpr std::chrono::seconds kStateSaveTime{5};
inline constexpr std::chrono::seconds kConfigReadTime{60};  // in a reload, with its key files
inline constexpr size_t kHungReloads = 8;

}  // namespace warpseal::limits
