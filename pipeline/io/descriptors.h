#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace warpseal {

// All that this process has open. DPDK's drivers do not tell which are theirs. An unprivileged
// process can ask only while it is dumpable.
inline std::vector<int> open_descriptors() {
  std::vector<int> all;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    all.push_back(std::stoi(entry.path().filename()));
  }
  return all;
}

}  // namespace warpseal
