#include "daemon/control/fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/hex.h"
#include "config/findings.h"

namespace warpseal::control {

Refusal Field::invalid(std::string_view demand) const {
  return {Refusal::kInvalid,
          fmt::format("{} must be {}", path_.empty() ? "a message" : path_, demand)};
}

void Field::allow_only(std::initializer_list<std::string_view> names) const {
  if (!value_.is_object()) throw invalid("an object");
  for (auto member = value_.begin(); member != value_.end(); ++member) {
    if (std::ranges::find(names, member.key()) != names.end()) continue;
    throw Refusal(Refusal::kInvalid,
                  fmt::format("unknown field {}; choose from: {}", config::in_quotes(member.key()),
                              fmt::join(names, ", ")));
  }
}

std::optional<Field> Field::find(const char* name) const {
  if (!value_.is_object()) throw invalid("an object");
  const auto member = value_.find(name);
  if (member == value_.end() || member->is_null()) return std::nullopt;
  return Field(*member, path_.empty() ? name : path_ + "." + name);
}

Field Field::operator[](const char* name) const {
  if (auto member = find(name)) return *std::move(member);
  throw Refusal(Refusal::kInvalid,
                fmt::format("{}{}{} is missing", path_, path_.empty() ? "" : ".", name));
}

bool Field::flag(const char* name) const {
  const auto member = find(name);
  if (member && !member->value_.is_boolean()) throw member->invalid("true or false");
  return member && member->value_.get<bool>();
}

const std::string& Field::text() const {
  if (!is_text()) throw invalid("a string");
  return value_.get_ref<const std::string&>();
}

uint64_t Field::number(uint64_t least, uint64_t most) const {
  if (!value_.is_number_unsigned() || value_.get<uint64_t>() < least ||
      value_.get<uint64_t>() > most) {
    throw invalid(fmt::format("a whole number from {} to {}", least, most));
  }
  return value_.get<uint64_t>();
}

size_t Field::choice(const std::vector<std::string_view>& choices) const {
  const auto chosen = std::ranges::find(choices, text());
  if (chosen == choices.end()) throw invalid(fmt::format("{}", fmt::join(choices, " or ")));
  return chosen - choices.begin();
}

Address Field::address() const {
  if (const auto parsed = parse_address(text())) return *parsed;
  throw invalid("an IP address");
}

Prefix Field::prefix() const {
  if (const auto parsed = parse_prefix(text())) return *parsed;
  throw invalid("an IP address with a prefix length, as in 10.1.0.0/24");
}

SecretBytes Field::key() const {
  const std::string_view digits = text();
  if (auto bytes = from_hex<SecretBytes>(digits.substr(digits.starts_with("0x") ? 2 : 0))) {
    return *std::move(bytes);
  }
  throw invalid("pairs of hex digits");
}

std::vector<Field> Field::entries() const {
  if (!value_.is_array()) return {*this};
  std::vector<Field> all;
  for (const Json& entry : value_)
    all.emplace_back(entry, fmt::format("{}[{}]", path_, all.size()));
  return all;
}

}  // namespace warpseal::control
