#pragma once

#include <regex>
#include <string>
#include <vector>

#include "common/text.h"

namespace warpseal::cli {

enum class Severity : uint8_t { kOk, kWarning, kError };

struct Check {
  std::string name;
  Severity severity;
  std::string finding;
  std::string fix;
};

struct Report {
  // Returns `holds`.
  bool expect(std::string name, bool holds, Severity otherwise, const std::string& finding,
              std::string fix) {
    checks.push_back({std::move(name), holds ? Severity::kOk : otherwise, printable(finding),
                      holds ? "" : std::move(fix)});
    return holds;
  }
  void note(std::string name, const std::string& finding) {
    expect(std::move(name), true, Severity::kOk, finding, "");
  }

  std::vector<Check> checks;
};

inline std::string for_shell(std::string_view word) {
  return "'" + std::regex_replace(printable(word), std::regex("'"), "'\\''") + "'";
}

}  // namespace warpseal::cli
