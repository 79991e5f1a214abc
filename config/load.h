#pragma once

#include <map>

#include "config/config.h"

namespace warpseal {

// Each message reads "FILE:LINE: SETTING: problem; remedy", and none holds a key.
struct LoadedConfig {
  std::optional<Config> config;  // there if `errors` is empty
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
};

// Relative paths in the file start from its folder.
// With `text`, as if the file held that, and as if the `unwritten` files were beside it.
LoadedConfig load_config(const std::filesystem::path& file,
                         const std::optional<std::string>& text = std::nullopt,
                         const std::map<std::filesystem::path, std::string>& unwritten = {});
// Whatever else is wrong with the file. Throws if it cannot be read.
std::filesystem::path control_socket_in(const std::filesystem::path& file);

}  // namespace warpseal
