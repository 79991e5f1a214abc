#pragma once

#include "tools/cli/command.h"

namespace warpseal::cli {

// Adds `show` and `get` to `warpseal route`.
void add_route_reports(CLI::App& route, Task& task);

}  // namespace warpseal::cli
