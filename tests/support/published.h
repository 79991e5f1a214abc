// Known answers: those in tests/vectors, and other projects', which are kept outside the
// repository.
#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support/data.h"

namespace warpseal::test {

// A file in tests/vectors. It throws if the file is missing.
inline nlohmann::json read_vectors(std::string_view name) {
  return nlohmann::json::parse(std::ifstream(source_folder() / "tests" / "vectors" / name));
}

inline std::filesystem::path external_path(std::string_view name) {
  const char* given = secure_getenv("WARPSEAL_SHARED");
  return (given != nullptr ? given : source_folder() / ".." / "shared") / "ciphers" / name;
}

// Empty where the object has no such text.
inline Data bytes_in(const nlohmann::json& object, const char* name) {
  return hex(object.value(name, ""));
}

// Declares `variable` as an outside file's content, or skips the test.
#define WARPSEAL_READ_EXTERNAL(variable, name)                                                     \
  if (!std::filesystem::exists(external_path(name))) GTEST_SKIP() << "no " << external_path(name); \
  const auto variable = nlohmann::json::parse(std::ifstream(external_path(name)))

}  // namespace warpseal::test
