#pragma once

#include <fmt/format.h>

#include <set>
#include <string>
#include <vector>

#include "common/limits.h"
#include "common/text.h"
#include "config/key_text.h"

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

  void warn_once(const Finding& finding) {
    if (warned_once_.insert(finding.problem).second) warn(finding);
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
  std::set<std::string> warned_once_;
};

// Users' text for a message. A key pasted into the wrong place must not be echoed.
inline std::string shown(std::string_view text) {
  constexpr size_t kMaxShown = 200;
  // Far enough to judge a key that begins within what is shown.
  if (may_hold_key(text.substr(0, 2 * kMaxShown))) return "(withheld: it looks like a key)";
  return printable(text.substr(0, kMaxShown)) + (text.size() > kMaxShown ? "..." : "");
}

inline std::string in_quotes(std::string_view text) {
  return '"' + shown(text) + '"';
}

}  // namespace warpseal::config
