#pragma once

#include "config/encoding.h"
#include "config/setting.h"

namespace warpseal::config {

// Remembers which setting first used each value.
template <class Value>
class FirstUses {
 public:
  void claim(Value value, const Setting& setting, std::string_view what,
             const std::string& remedy) {
    const auto [first, fresh] = uses_.emplace(std::move(value), setting);
    if (fresh) return;
    throw setting.finding(fmt::format("{} is already used by {}", what, first->second.where()),
                          remedy);
  }

 private:
  std::map<Value, Setting> uses_;
};

// A name that serves as a metric's label. `kind` is what it names.
inline std::string read_name(const Setting& setting, std::string_view kind,
                             FirstUses<std::string>& names) {
  std::string name = setting.logged_text(limits::kNameBytes);
  if (trimmed(name).empty()) throw setting.finding("it is empty", fmt::format("name the {}", kind));
  // One bad label makes Prometheus refuse the whole page.
  if (!is_utf8(name)) throw setting.finding("it is not UTF-8", "save the file as UTF-8");
  names.claim(name, setting, "this name", fmt::format("give each {} its own", kind));
  return name;
}

}  // namespace warpseal::config
