// Typed access to the parsed file. A value of the wrong kind throws Finding.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <libconfig.h++>
#include <map>
#include <optional>
#include <span>

#include "common/address.h"
#include "config/findings.h"

namespace warpseal::config {

using UnwrittenFiles = std::map<std::filesystem::path, std::string>;

struct Source {
  std::filesystem::path folder;
  Findings& findings;
  bool is_world_readable = false;
  const UnwrittenFiles* unwritten = nullptr;
};

bool is_world_readable(const std::filesystem::path& file);

class Setting {
 public:
  Setting(const libconfig::Setting& value, std::string path, const Source& source)
      : value_(&value), path_(std::move(path)), source_(&source) {}

  Finding finding(std::string problem, std::string remedy) const;
  Findings& findings() const { return source_->findings; }
  // As in "tunnels[0].name (line 12)".
  std::string where() const;

  bool is_number() const { return value_->getType() == libconfig::Setting::TypeInt64; }
  bool is_zero() const { return is_number() && static_cast<long long>(*value_) == 0; }
  bool is_text() const { return value_->getType() == libconfig::Setting::TypeString; }

  std::string text() const;
  // For text that logs and metrics will show. It warns of more than `most` bytes, and of a key.
  std::string logged_text(size_t most) const;
  // It warns if every user can read the file.
  std::string secret_text() const;
  bool boolean() const;
  uint64_t number(uint64_t least, uint64_t most) const;
  // The index of the choice that the text names, in either case.
  size_t choice(std::span<const std::string_view> choices) const;
  std::filesystem::path file_path() const;
  // The same for a path that logs will show.
  std::filesystem::path logged_path() const;
  // That file's contents. Throws std::system_error, as read_file() does.
  std::string file_contents(size_t max_bytes) const;
  // One number, or text such as `example`: numbers and ranges between commas.
  std::vector<std::pair<uint64_t, uint64_t>> ranges(uint64_t most, std::string_view of_what,
                                                    std::string_view example) const;
  Address host_address() const;
  Prefix prefix() const;
  // A prefix with its host bits cleared.
  Prefix subnet() const;
  // At least one.
  std::vector<Prefix> subnets(size_t most) const;
  // A list's entries. Anything else counts as a list of one.
  std::vector<Setting> entries(size_t most) const;
  // Those of a group whose names the user chooses, in the file's order and in lower case.
  std::vector<std::pair<std::string, Setting>> members(size_t most, std::string_view example) const;

 private:
  friend class Group;

  const libconfig::Setting* value_;
  std::string path_;
  const Source* source_;
};

// Names match in either case. Those that are not `known` are reported, with the nearest that is.
class Group {
 public:
  Group(Setting setting, std::initializer_list<std::string_view> known);

  std::optional<Setting> find(std::string_view name) const;
  // `example` is a value to show if it is missing.
  Setting require(std::string_view name, std::string_view example) const;

 private:
  std::string path_of(std::string_view name) const;

  Setting setting_;
  std::map<std::string, Setting, std::less<>> members_;
};

}  // namespace warpseal::config
