#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "common/text.h"

namespace warpseal::cli {

// What sys/, proc/ and lib/ under a root say. What is not there is empty.
class Machine {
 public:
  using Path = std::filesystem::path;

  explicit Machine(Path root) : root_(std::move(root)) {}

  static Path pci_folder(const std::string& address) { return "sys/bus/pci/devices/" + address; }

  bool has(const Path& path) const {
    std::error_code hidden;
    return std::filesystem::exists(root_ / path, hidden);
  }
  std::string line_in(const Path& path) const {
    std::string line;
    std::ifstream file(root_ / path);
    std::getline(file, line);
    return line;
  }
  std::vector<std::string> lines_in(const Path& path) const {
    std::vector<std::string> lines;
    std::ifstream file(root_ / path);
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
  }
  std::optional<uint64_t> number_in(const Path& path) const {
    return parse_unsigned(line_in(path));
  }
  std::vector<std::string> names_in(const Path& folder) const {
    std::error_code absent;
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(root_ / folder, absent)) {
      names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }
  // The last part of where a link leads.
  std::string target_of(const Path& link) const {
    std::error_code absent;
    return std::filesystem::read_symlink(root_ / link, absent).filename();
  }

 private:
  Path root_;
};

}  // namespace warpseal::cli
