#pragma once

#include <libconfig.h++>
#include <string_view>

namespace warpseal::config {

// Parses decoded text into `tree`. Every integer in it has 64 bits. Throws Finding.
void parse_syntax(std::string_view text, libconfig::Config& tree);

}  // namespace warpseal::config
