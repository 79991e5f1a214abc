// Published vectors, which are kept outside the repository.
#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support/data.h"

namespace warpseal::test {

inline std::filesystem::path published_path(std::string_view name) {
  const char* given = secure_getenv("WARPSEAL_SHARED");
  return (given != nullptr ? given : source_folder() / ".." / "shared") / "ciphers" / name;
}

// Empty where the object has no such text.
inline Data bytes_in(const nlohmann::json& object, const char* name) {
  return hex(object.value(name, ""));
}

// Declares `variable` as the file's content, or skips the test.
#define WARPSEAL_READ_PUBLISHED(variable, name)       \
  if (!std::filesystem::exists(published_path(name))) \
    GTEST_SKIP() << "no " << published_path(name);    \
  const auto variable = nlohmann::json::parse(std::ifstream(published_path(name)))

}  // namespace warpseal::test
