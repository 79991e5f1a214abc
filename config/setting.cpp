#include "config/setting.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "common/file.h"

namespace warpseal::config {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string suggest(std::string_view given, std::span<const std::string_view> known) {
  given = given.substr(0, 64);
  const std::string_view nearest =
      *std::min_element(known.begin(), known.end(), [&](std::string_view a, std::string_view b) {
        return edit_distance(given, a) < edit_distance(given, b);
      });
  // Any short word is near any other.
  if (edit_distance(given, nearest) <= std::min<size_t>(2, given.size() / 3)) {
    return fmt::format("did you mean \"{}\"?", nearest);
  }
  return fmt::format("choose from: {}", fmt::join(known, ", "));
}

}  // namespace

bool is_world_readable(const std::filesystem::path& file) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  return fs::is_regular_file(status) &&
         (status.permissions() & fs::perms::others_read) != fs::perms::none;
}

Finding Setting::finding(std::string problem, std::string remedy) const {
  return {value_->getSourceLine(), path_, std::move(problem), std::move(remedy)};
}

std::string Setting::where() const {
  return fmt::format("{} (line {})", path_, value_->getSourceLine());
}

std::string Setting::text() const {
  if (!is_text()) throw finding("it must be text", "put it in \"double quotes\"");
  return value_->c_str();
}

std::string Setting::logged_text(size_t most) const {
  constexpr size_t kShortestKey = 32;  // hex digits
  std::string given = text();
  const size_t digits_at = given.starts_with("0x") ? 2 : 0;
  if (given.size() > most) {
    findings().warn(finding(fmt::format("it is {} bytes long", given.size()),
                            fmt::format("shorten it to at most {}", most)));
  } else if (given.size() >= digits_at + kShortestKey &&
             given.find_first_not_of("0123456789abcdefABCDEF", digits_at) == std::string::npos) {
    findings().warn(finding("it looks like a key, and the log will show it",
                            "if it is a key, replace it here and make a new key"));
  }
  return given;
}

std::string Setting::secret_text() const {
  if (source_->is_world_readable) {
    findings().warn_once(finding("every user can read the keys in this file",
                                 "chmod o-r the file, or move the keys to a key_file"));
  }
  return text();
}

bool Setting::boolean() const {
  if (value_->getType() == libconfig::Setting::TypeBoolean) return *value_;
  throw finding("it must be true or false", "write one of them, without quotes");
}

uint64_t Setting::number(uint64_t least, uint64_t most) const {
  const std::string remedy = fmt::format("write a whole number from {} to {}", least, most);
  if (!is_number()) throw finding("it must be a number", remedy + ", without quotes");
  const long long value = *value_;
  if (value < 0 || static_cast<uint64_t>(value) < least || static_cast<uint64_t>(value) > most) {
    throw finding(fmt::format("{} is out of range", value), remedy);
  }
  return value;
}

size_t Setting::choice(std::span<const std::string_view> choices) const {
  if (!is_text()) throw finding("it must be one word in double quotes", suggest("", choices));
  const std::string given = lower_case(trimmed(text()));
  const auto found = std::find(choices.begin(), choices.end(), given);
  if (found == choices.end())
    throw finding(in_quotes(text()) + " is unknown", suggest(given, choices));
  return found - choices.begin();
}

std::filesystem::path Setting::file_path() const {
  if (text().empty()) throw finding("it is empty", "give a path");
  return source_->folder / text();
}

std::string Setting::file_contents(size_t max_bytes) const {
  const std::filesystem::path path = file_path();
  const UnwrittenFiles* unwritten = source_->unwritten;
  return unwritten != nullptr && unwritten->contains(path) ? unwritten->at(path)
                                                           : read_file(path, max_bytes);
}

std::filesystem::path Setting::logged_path() const {
  logged_text(limits::kTextBytes);
  return file_path();
}

std::vector<std::pair<uint64_t, uint64_t>> Setting::ranges(uint64_t most, std::string_view of_what,
                                                           std::string_view example) const {
  if (is_number()) return {{number(0, most), number(0, most)}};
  const std::string given = text();
  std::vector<std::pair<uint64_t, uint64_t>> all;
  for (size_t start = 0; start <= given.size();) {
    const auto range = std::string_view(given).substr(start, given.find(',', start) - start);
    start += range.size() + 1;
    const size_t dash = range.find('-');
    const auto first = parse_unsigned(trimmed(range.substr(0, dash)));
    const auto last =
        dash == std::string::npos ? first : parse_unsigned(trimmed(range.substr(dash + 1)));
    if (!first || !last || *first > *last || *last > most) {
      throw finding(fmt::format("{} is not a list of {} up to {}", in_quotes(given), of_what, most),
                    fmt::format("write it as {}", example));
    }
    if (all.size() == limits::kPolicyCombinations) {
      throw finding(fmt::format("it has over {} ranges", all.size()), "merge some");
    }
    all.emplace_back(*first, *last);
  }
  return all;
}

Address Setting::host_address() const {
  const auto address = parse_address(trimmed(text()));
  if (address && address->is_unicast()) return *address;
  throw finding(in_quotes(text()) + " is not a host's IP address",
                "write it as \"192.0.2.1\" or \"2001:db8::1\"");
}

Prefix Setting::prefix() const {
  if (const auto parsed = parse_prefix(trimmed(text()))) return *parsed;
  throw finding(in_quotes(text()) + " is not an IP address with a prefix length",
                "write it as \"10.1.0.0/24\" or \"2001:db8:1::/64\"");
}

Prefix Setting::subnet() const {
  const Prefix given = prefix();
  if (given != given.network()) {
    findings().warn(
        finding(fmt::format("{} has host bits set, so it means the whole subnet {}",
                            to_string(given), to_string(given.network())),
                fmt::format("write that, or /{} for the one host", 8 * given.address.size())));
  }
  return given.network();
}

std::vector<Prefix> Setting::subnets(size_t most) const {
  std::vector<Prefix> all;
  for (const Setting& entry : entries(most)) all.push_back(entry.subnet());
  if (all.empty()) throw finding("it is empty", "add \"10.1.0.0/24\" or the like");
  return all;
}

std::vector<Setting> Setting::entries(size_t most) const {
  if (!value_->isList() && !value_->isArray()) return {*this};
  if (static_cast<size_t>(value_->getLength()) > most) {
    throw finding(fmt::format("it has {} entries", value_->getLength()),
                  fmt::format("the limit is {}", most));
  }
  std::vector<Setting> all;
  all.reserve(value_->getLength());
  for (int i = 0; i < value_->getLength(); ++i) {
    all.emplace_back((*value_)[i], fmt::format("{}[{}]", path_, i), *source_);
  }
  return all;
}

std::vector<std::pair<std::string, Setting>> Setting::members(size_t most,
                                                              std::string_view example) const {
  if (!value_->isGroup()) throw finding("it must be a group", fmt::format("write {}", example));
  std::vector<std::pair<std::string, Setting>> all;
  for (int i = 0; i < value_->getLength(); ++i) {
    const libconfig::Setting& value = (*value_)[i];
    const Setting member(value, fmt::format("{}.{}", path_, shown(value.getName())), *source_);
    const std::string name = lower_case(value.getName());
    if (std::ranges::any_of(all, [&](const auto& other) { return other.first == name; })) {
      throw member.finding("it is set twice", "remove one");
    }
    if (all.size() == most) throw member.finding(fmt::format("the limit is {}", most), "use fewer");
    all.emplace_back(name, member);
  }
  return all;
}

Group::Group(Setting setting, std::initializer_list<std::string_view> known)
    : setting_(std::move(setting)) {
  const libconfig::Setting& group = *setting_.value_;
  if (!group.isGroup()) {
    throw setting_.finding("it must be a group",
                           fmt::format("write {{ {} = ...; }}", *known.begin()));
  }
  for (int i = 0; i < group.getLength(); ++i) {
    const std::string name = lower_case(group[i].getName());
    const Setting member(group[i], path_of(shown(group[i].getName())), *setting_.source_);
    if (std::find(known.begin(), known.end(), name) == known.end()) {
      setting_.findings().error(member.finding("unknown setting", suggest(name, known)));
    } else if (!members_.emplace(name, member).second) {
      setting_.findings().error(member.finding("it is set twice", "remove one"));
    }
  }
}

std::optional<Setting> Group::find(std::string_view name) const {
  const auto found = members_.find(name);
  if (found == members_.end()) return std::nullopt;
  return found->second;
}

Setting Group::require(std::string_view name, std::string_view example) const {
  if (auto member = find(name)) return *std::move(member);
  throw Finding{std::max(1U, setting_.value_->getSourceLine()), path_of(name), "it is missing",
                fmt::format("add {} = {};", name, example)};
}

std::string Group::path_of(std::string_view name) const {
  return setting_.path_.empty() ? std::string(name) : fmt::format("{}.{}", setting_.path_, name);
}

}  // namespace warpseal::config
