#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "common/limits.h"
#include "common/text.h"

namespace warpseal::config {

// Thrown to give up on one part of the file.
struct Finding {
  unsigned line;  // 0: the file as a whole
  std::string setting;
  std::string problem;
  std::string remedy;
};

// Collects what is wrong with one file, so that one run reports all of it.
class Findings {
 public:
  explicit Findings(std::string_view file) : file_(printable(file)) {}

  // Thrown to give up on the whole file.
  struct TooMany {};

  void error(const Finding& finding) {
    if (errors.size() < limits::kConfigFindings) return errors.push_back(describe(finding));
    errors.push_back(describe({0, "", "there are more errors", "fix the errors above first"}));
    throw TooMany();
  }
  void warn(const Finding& finding) {
    if (++warned_ <= limits::kConfigFindings) return warnings.push_back(describe(finding));
    warnings.resize(limits::kConfigFindings);
    warnings.push_back(fmt::format("{}: and {} more warnings", file_, warned_ - warnings.size()));
  }

  // Says whether `read` came to its end.
  template <class Read>
  bool attempt(const Read& read) {
    try {
      read();
      return true;
    } catch (const Finding& finding) {
      error(finding);
      return false;
    }
  }

  std::vector<std::string> errors;
  std::vector<std::string> warnings;

 private:
  std::string describe(const Finding& finding) const {
    return fmt::format(
        "{}{}: {}{}; {}", file_, finding.line == 0 ? "" : fmt::format(":{}", finding.line),
        finding.setting.empty() ? "" : finding.setting + ": ", finding.problem, finding.remedy);
  }

  std::string file_;
  size_t warned_ = 0;
};

// Users' text for a message. A key pasted into the wrong place must not be echoed, so text with a
// long run of hex digits is withheld.
inline std::string shown(std::string_view text) {
  constexpr size_t kMaxShown = 200;
  size_t run = 0;
  for (const char c : text) {
    if (parse_unsigned({&c, 1}, 16)) {
      if (++run > 16) return "(withheld: it looks like a key)";
    } else if (c != ' ' && c != ':' && c != '-') {
      run = 0;
    }
  }
  return printable(text.substr(0, kMaxShown)) + (text.size() > kMaxShown ? "..." : "");
}

inline std::string in_quotes(std::string_view text) {
  return '"' + shown(text) + '"';
}

}  // namespace warpseal::config
