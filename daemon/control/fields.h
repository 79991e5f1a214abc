#pragma once

#include <span>

#include "cipher/secret.h"
#include "common/address.h"
#include "common/refusal.h"
#include "daemon/control/wire.h"

namespace warpseal::control {

// Typed access to a part of a request. A value of the wrong kind throws Refusal, which names the
// field and never quotes it: it could be a key.
class Field {
 public:
  explicit Field(const Json& value, std::string path = "")
      : value_(value), path_(std::move(path)) {}

  Refusal invalid(std::string_view demand) const;

  // Of an object. A misspelt limit must not pass for none.
  void allow_only(std::initializer_list<std::string_view> names) const;
  std::optional<Field> find(const char* name) const;
  Field operator[](const char* name) const;
  bool flag(const char* name) const;

  bool is_text() const { return value_.is_string(); }
  const std::string& text() const;
  uint64_t number(uint64_t least, uint64_t most) const;
  size_t choice(const std::vector<std::string_view>& choices) const;
  Address address() const;
  Prefix prefix() const;
  SecretBytes key() const;
  // Anything but a list counts as a list of one.
  std::vector<Field> entries() const;

 private:
  const Json& value_;
  std::string path_;
};

}  // namespace warpseal::control
